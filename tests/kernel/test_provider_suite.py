"""The conformance suite passes a sound provider, and each of its tests can fail."""

import asyncio
import contextlib
import re

import attrs
import pytest

from thena_core import Message, Opaque, Usage
from thena_core.testing import ProviderSuite


class Sound:
    name = model = "sound"

    def __init__(self, replies, fault=None):
        self._replies, self._fault = list(replies), fault

    async def chat(self, request):
        reply = self._replies.pop(0)
        for word in re.split("(?= )", reply.message.text) if request.on_text else ():
            request.on_text(word)
            await asyncio.sleep(0)
        return (self._fault and self._fault(request, reply)) or reply


class Deaf(Sound):
    async def chat(self, request):
        with contextlib.suppress(asyncio.CancelledError):
            return await super().chat(request)


class Nameless(Sound):
    model = ""


class TestSound(ProviderSuite):
    def serving(self, *replies):
        return contextlib.nullcontext(Sound(replies))


def saying(reply, **fields):
    return attrs.evolve(reply, message=attrs.evolve(reply.message, **fields))


def reads_any_opaque(request, reply):
    assert all(isinstance(m.opaque.data, dict) for m in request.messages if m.opaque)


def forgets_tool_results(request, reply):
    return request.messages[-1].role == "tool" and saying(reply, content="No idea.")


@pytest.mark.parametrize(
    ("test", "fault"),
    [
        ("it_has_a_name", Nameless),
        ("a_stream_can_be_cancelled", Deaf),
        ("text", lambda _, reply: attrs.evolve(reply, message=Message(role="user"))),
        ("text", lambda _, reply: saying(reply, opaque=Opaque(provider="p", data=(1,)))),
        ("a_stream_adds_up", lambda request, _: request.on_text("more")),
        ("usage", lambda _, reply: attrs.evolve(reply, usage=Usage(input_tokens=0))),
        ("usage", lambda _, r: attrs.evolve(r, usage=Usage(input_tokens=1, cached_tokens=2))),
        ("a_reply_that_is_cut", lambda _, reply: attrs.evolve(reply, finish_reason="stop")),
        ("a_tool_call", lambda _, reply: saying(reply, tool_calls=())),
        ("a_tool_call", lambda request, _: request.tools[0].schema.update(title="mine")),
        ("a_tool_loop", forgets_tool_results),
        ("typed_output", lambda _, reply: saying(reply, content='{"approved": false}')),
        ("it_continues", reads_any_opaque),
    ],
)
def test_a_fault_is_found(test, fault):
    class Faulty(ProviderSuite):
        def serving(self, *replies):
            made = fault(replies) if isinstance(fault, type) else Sound(replies, fault)
            return contextlib.nullcontext(made)

    [name] = [name for name in dir(Faulty) if name.startswith(f"test_{test}")]
    with pytest.raises(AssertionError):
        getattr(Faulty(), name)()
