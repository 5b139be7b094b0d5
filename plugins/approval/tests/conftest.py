import pytest

from thena_core import Agent, Message, Reply, Thena


class Model:
    """Makes its calls, a list for each turn, and then repeats their results. It keeps no state."""

    name = model = "model"

    def __init__(self, *turns):
        self.turns, self.calls = turns, 0

    async def chat(self, request):
        self.calls += 1
        turn = sum(bool(each.tool_calls) for each in request.messages)
        if turn < len(self.turns):
            calls = self.turns[turn] if isinstance(self.turns[turn], list) else [self.turns[turn]]
            return Reply(message=Message(role="assistant", tool_calls=calls))
        said = " | ".join(each.text for each in request.messages if each.role == "tool")
        return Reply(message=Message(role="assistant", content=said or "Nothing."))


class Shop:
    def __init__(self):
        self.ran = []

    async def refund(self, amount: int) -> str:
        self.ran.append(("refund", amount))
        return f"Refunded {amount}."

    async def mail(self, to: list[str]) -> str:
        self.ran.append(("mail", to))
        return "Sent."

    async def look(self) -> str:
        self.ran.append("look")
        return "Seen."

    def agent(self, *turns, name="support", **settings):
        settings.setdefault("tools", [self.refund, self.mail, self.look])
        return Agent(name, provider=Model(*turns), **settings)

    async def run(self, step, on_run=None, **options):
        async with Thena(step, **options) as app:
            return await app.run("Go.", **on_run or {})


@pytest.fixture
def shop():
    return Shop()
