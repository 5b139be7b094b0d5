"""Small things that the kernel's tests share."""

import asyncio
from types import SimpleNamespace

from thena_core import Agent, Message, Reply, Thena, hookimpl
from thena_core.testing import ScriptedProvider, tool_call


def plugin(order=0, **hooks):
    return SimpleNamespace(order=order, **{name: hookimpl(hook) for name, hook in hooks.items()})


def agent(*replies, name="agent", **options):
    return Agent(name, provider=ScriptedProvider(*replies), **options)


def reply(content="", *calls, **fields):
    return Reply(message=Message(role="assistant", content=content, tool_calls=calls), **fields)


def streamed(*deltas, **fields):
    def stream(request):
        for delta in deltas:
            request.on_text(delta)
        return reply("".join(deltas), **fields)

    return stream


async def run(step, prompt="go", **options):
    async with Thena(step) as app:
        return await app.run(prompt, **options)


def results(state):
    return [message for message in state.history if message.role == "tool"]


def said(request):
    return [(message.role, message.text) for message in request.messages]


async def call_once(function, /, **arguments):
    """The message that the model reads after calling `function`."""
    name = getattr(function, "name", None) or function.__name__
    result = await run(agent(tool_call(name, **arguments), "ok", tools=[function]), redact=False)
    return results(result.state)[0]


def assert_paired(messages):
    """What a strict server checks: each call is followed at once by its one result."""
    waiting = []
    for message in messages:
        if message.role == "tool":
            assert message.call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call.id for call in message.tool_calls]
    assert not waiting


class Stall:
    """An async function that never returns, and knows whether it was cut."""

    def __init__(self):
        self.reached = asyncio.Event()
        self.cut = False

    async def wait(self, _=None):
        self.reached.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cut = True


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
