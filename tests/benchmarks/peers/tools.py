"""What every agent is given. This imports nothing, as each peer's environment loads it."""

INSTRUCTIONS = "Look things up, and then answer."
DESCRIPTION = "Look a key up in one of the company's tables, and return the rows that match."


def make_tools(count, result, calls=None):
    """`calls`, a Counter, is told of each execution."""

    def make(name):
        async def lookup(key: str, limit: int = 10) -> str:
            if calls is not None:
                calls[name, key, limit] += 1
            return result

        lookup.__name__, lookup.__doc__ = name, DESCRIPTION
        return lookup

    return [make(f"lookup{number}") for number in range(count)]
