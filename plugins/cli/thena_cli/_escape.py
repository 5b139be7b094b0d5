"""Keeps text from a model or a tool from driving a terminal."""

_BIDI = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
# Written as JSON writes them, so that JSON on a terminal is still the same JSON.
_VISIBLE = {code: f"\\u{code:04x}" for code in (*range(0x20), *range(0x7F, 0xA0), *_BIDI)}
_TABLE = _VISIBLE | {ord("\n"): "\n", ord("\t"): "\t", ord("\r"): ""}


def harmless(text: str) -> str:
    return text.translate(_TABLE)


def one_line(text: str) -> str:
    return harmless(" ".join(filter(None, map(str.strip, text.splitlines()))))


def spelt_out(text: str) -> str:
    """With every character visible, also line breaks and those of no width."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
