"""What the kernel expects of every provider, as tests."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from functools import wraps
from typing import Any, Literal, ParamSpec

import attrs

from thena_core._agent.agent import Agent
from thena_core._app.app import Thena
from thena_core._calls.tools import tool
from thena_core._convert.values import from_json, to_json
from thena_core._types.messages import Message, Opaque, ToolCall
from thena_core._types.provider import Provider, Reply, Request, Sampling
from thena_core._types.resources import Resources
from thena_core._types.state import State
from thena_core._types.usage import Usage

P = ParamSpec("P")


def in_a_loop(test: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Makes an async test a plain one, so that pytest needs no plugin to run it."""
    return wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


async def get_weather(city: Literal["Paris", "Rome"]) -> str:
    """Get the weather in a city."""
    return f"18C and cloudy in {city}"


@attrs.frozen
class Verdict:
    approved: bool


def _reply(text: str = "", *calls: ToolCall, **fields: Any) -> Reply:
    message = Message(role="assistant", content=text, tool_calls=calls)
    fields.setdefault("finish_reason", "tool_calls" if calls else "stop")
    return Reply(message=message, usage=Usage(input_tokens=41, output_tokens=7), **fields)


def _request(provider: Provider, **fields: Any) -> Request:
    """With the provider's own sampling merged in, as the kernel would."""
    request, own = Request(**fields), getattr(provider, "sampling", None)
    return attrs.evolve(request, sampling=request.sampling.over(own)) if own else request


def _words(text: str) -> str:
    """Real models add a capital or a full stop."""
    return text.strip().rstrip(".!").lower()


_FAREWELL = "see you next week"
_SENTENCE = "one two three four five six"
_CALL = ToolCall(id="call00001", name="get_weather", arguments={"city": "Paris"})


class ProviderSuite:
    """Subclass it under a name that starts with `Test`, and write `serving`.

    Each test both asks for a reply in its prompt and hands that reply to `serving`, so the same
    tests run against a real model and against a stand-in. Set a test to `None` to leave it out.
    """

    def serving(self, *replies: Reply) -> AbstractAsyncContextManager[Provider]:
        """A provider whose model gives these replies, in order. A real model needs no telling."""
        raise NotImplementedError(f"{type(self).__name__} must have a method `serving`.")

    def prompt_for(self, reply: Reply) -> str:
        """What makes a real model give `reply`."""
        for call in reply.message.tool_calls:
            return f"Call {call.name} with {to_json(call.arguments)}, and repeat its result."
        return f"Reply with exactly this text, and nothing else: {reply.message.text}"

    async def ask(self, reply: Reply, *before: Message, **fields: Any) -> Reply:
        """What the provider makes of `reply`, as the answer to a conversation that has `before`."""
        messages = [*before, Message(role="user", content=self.prompt_for(reply))]
        async with self.serving(reply) as provider, Resources() as resources:
            request = _request(provider, messages=messages, resources=resources, **fields)
            sent = to_json(request)
            answer = await provider.chat(request)
        assert to_json(request) == sent, "The provider changed the request that it was given."
        assert answer.message.role == "assistant", answer
        assert from_json(to_json(answer), Reply) == answer, "A reply must survive JSON."
        return answer

    @in_a_loop
    async def test_it_has_a_name_and_a_model(self) -> None:
        async with self.serving() as provider:
            named = (provider.name, provider.model)
        assert all(each and isinstance(each, str) for each in named), named

    @in_a_loop
    async def test_text(self) -> None:
        answer = await self.ask(_reply(_SENTENCE), Message(role="system", content="Be exact."))
        assert (_words(answer.message.text), answer.finish_reason) == (_SENTENCE, "stop"), answer
        assert not answer.message.tool_calls, answer

    @in_a_loop
    async def test_a_stream_adds_up_to_the_text(self) -> None:
        deltas: list[str] = []
        answer = await self.ask(_reply(_SENTENCE), on_text=deltas.append)
        assert _words(answer.message.text) == _SENTENCE, answer
        assert "".join(deltas) == answer.message.text, deltas
        assert len(deltas) > 1, "The text must be passed to on_text as it arrives."

    @in_a_loop
    async def test_usage_is_counted_or_unknown_and_never_zero(self) -> None:
        for on_text in (None, lambda _: None):
            usage = (await self.ask(_reply(_SENTENCE), on_text=on_text)).usage
            assert 0 not in (usage.input_tokens, usage.output_tokens), usage
            if usage.input_tokens:
                cached = (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
                assert cached <= usage.input_tokens, "input_tokens must include cached tokens."

    @in_a_loop
    async def test_a_reply_that_is_cut_by_max_tokens_says_so(self) -> None:
        for on_text in (None, lambda _: None):
            cut = _reply(" ".join([_SENTENCE] * 5), finish_reason="length")
            answer = await self.ask(cut, sampling=Sampling(max_tokens=16), on_text=on_text)
            assert answer.finish_reason == "length", answer

    @in_a_loop
    async def test_a_tool_call(self) -> None:
        for on_text in (None, lambda _: None):
            offer = {"tools": [tool(get_weather).spec], "tool_choice": "required"}
            answer = await self.ask(_reply("", _CALL), on_text=on_text, **offer)
            calls = [(call.name, call.arguments) for call in answer.message.tool_calls]
            assert calls == [(_CALL.name, _CALL.arguments)], answer
            assert answer.finish_reason == "tool_calls", answer

    @in_a_loop
    async def test_a_tool_loop_that_is_stored_and_continued(self) -> None:
        call, report = _reply("", _CALL), _reply("18C and cloudy in Paris")
        after = _reply(_FAREWELL)
        async with self.serving(call, report, after) as provider:
            agent = Agent("forecaster", provider=provider, tools=[get_weather], max_turns=2)
            async with Thena(attrs.evolve(agent, tool_choice="required")) as app:
                first = await app.run(self.prompt_for(call))
            assert first.usage.tool_calls == 1 and "18" in first.output, first.state
            async with Thena(agent) as app:
                state = State.from_json(first.state.to_json())
                second = await app.run(self.prompt_for(after), state=state)
            assert _FAREWELL in second.output.lower(), second.state

    @in_a_loop
    async def test_typed_output(self) -> None:
        verdict = _reply('{"approved": true}')
        async with self.serving(verdict) as provider:
            agent = Agent("judge", provider=provider, output=Verdict, max_fails=1)
            async with Thena(agent) as app:
                result = await app.run(self.prompt_for(verdict))
        assert result.output == Verdict(approved=True), result

    @in_a_loop
    async def test_it_continues_what_another_provider_began(self) -> None:
        other = ToolCall(id="functions.get_weather:1", name="get_weather", arguments={"city": 5})
        foreign = Opaque(provider="another", data=["not", "yours"])
        history = [
            Message(role="user", content="Two messages"),
            Message(role="user", content="in a row."),
            Message(role="assistant", tool_calls=[_CALL, other], reasoning="Hm.", opaque=foreign),
            Message(role="tool", call_id=_CALL.id, content=""),
            Message(role="tool", call_id=other.id, content="No such city.", is_error=True),
            Message(role="assistant", content=""),
            Message(role="user", content="Thanks."),
            Message(role="assistant", content="You are welcome.", opaque=foreign),
        ]
        for tools in ([tool(get_weather).spec], []):
            answer = await self.ask(_reply(_SENTENCE), *history, tools=tools)
            assert _words(answer.message.text) == _SENTENCE, answer

    @in_a_loop
    async def test_a_stream_can_be_cancelled_and_the_next_call_is_its_own(self) -> None:
        long, short = _reply(" ".join([_SENTENCE] * 5)), _reply(_FAREWELL)
        async with self.serving(long, short) as provider, Resources() as resources:

            def request(reply: Reply, **fields: Any) -> Request:
                prompt = Message(role="user", content=self.prompt_for(reply))
                return _request(provider, messages=[prompt], resources=resources, **fields)

            def cancel(_: str) -> None:
                task.cancel()

            task = asyncio.create_task(provider.chat(request(long, on_text=cancel)))
            await asyncio.wait([task])
            assert task.cancelled(), "The provider must let a CancelledError by."
            answer = await provider.chat(request(short))
        assert _words(answer.message.text) == _FAREWELL, answer
