"""The kernel's conformance suite, and the checks that need to see the wire or to break it."""

from __future__ import annotations

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import attrs
from aiohttp import web

from thena_core import (
    Image,
    Message,
    Opaque,
    Provider,
    ProviderError,
    Reply,
    Request,
    Resources,
    Sampling,
    ToolCall,
    ToolSpec,
    Usage,
)
from thena_core.testing import ProviderSuite, in_a_loop
from thena_http._settings import Http
from thena_http.testing._standin import Handler, Server, chunks, drop, sse, status

_KEY = "key-that-must-stay-secret"
_ODD = 'é 日本語 🙂 "quoted" \\ \n\ndata: [DONE]\n\nthe end'
_USAGE = Usage(input_tokens=41, output_tokens=7)
_HELLO = Reply(message=Message(role="assistant", content="one two three"), usage=_USAGE)


def _ignore(delta: str) -> None:
    """Being listened to is what makes a provider stream."""


class HttpProviderSuite(ProviderSuite):
    """Subclass it under a name that starts with `Test`, and write the next three methods."""

    def provider(self, **settings: Any) -> Provider:
        """The provider, with a model, and with these values of `base_url`, `api_key` and `http`."""
        raise NotImplementedError(f"{type(self).__name__} must have a method `provider`.")

    def document(self, reply: Reply) -> Any:
        """`reply` as the service's JSON."""
        raise NotImplementedError(f"{type(self).__name__} must have a method `document`.")

    def events(self, reply: Reply) -> list[Any]:
        """`reply` as the JSON documents of the service's stream, its text in several pieces."""
        raise NotImplementedError(f"{type(self).__name__} must have a method `events`.")

    def wants_stream(self, path: str, body: Any) -> bool:
        return bool(body.get("stream"))

    def stream(self, events: list[Any]) -> Handler:
        """How the service frames a stream."""
        return sse(*events, done=False)

    def serving(self, *replies: Reply) -> AbstractAsyncContextManager[Provider]:
        return self._standing_in(Server(*map(self._answer, replies)))

    def _answer(self, reply: Reply) -> Handler:
        async def answer(request: web.Request) -> Any:
            if self.wants_stream(request.path_qs, await request.json()):
                return self.stream(self.events(reply))
            return self.document(reply)

        return answer

    @asynccontextmanager
    async def _standing_in(self, server: Server, retries: int = 0) -> AsyncIterator[Provider]:
        async with server:
            http = Http(retries=retries, backoff=0)
            yield self.provider(base_url=server.url, api_key=_KEY, http=http)

    async def _chat(self, server: Server, retries: int = 0, **fields: Any) -> Reply:
        fields.setdefault("messages", [Message(role="user", content="Hello.")])
        async with self._standing_in(server, retries) as provider, Resources() as resources:
            return await provider.chat(Request(resources=resources, **fields))

    async def _failure(self, answer: object, **fields: Any) -> ProviderError:
        try:
            reply = await self._chat(Server(answer), **fields)
        except ProviderError as error:
            return error
        raise AssertionError(f"Expected a ProviderError, and got {reply}.")

    async def _sent(self, **fields: Any) -> str:
        server = Server(*[self._answer(_HELLO)] * 3)  # A provider may ask about the model first.
        await self._chat(server, **fields)
        return json.dumps(server.bodies[-1])

    @in_a_loop
    async def test_text_calls_and_counts_arrive_exactly(self) -> None:
        arguments: list[dict[str, Any]] = [{"a": [1, {"b": _ODD}], "c": None}, {}]
        calls = [
            ToolCall(id=f"call0000{n}", name="t", arguments=a) for n, a in enumerate(arguments)
        ]
        message = Message(role="assistant", content=_ODD, tool_calls=calls)
        for on_text in (None, _ignore):
            reply = Reply(message=message, finish_reason="tool_calls", usage=_USAGE)
            answer = await self._chat(Server(self._answer(reply)), on_text=on_text)
            assert answer.message.text == _ODD, answer
            assert [call.arguments for call in answer.message.tool_calls] == arguments, answer
            assert (answer.usage.input_tokens, answer.usage.output_tokens) == (41, 7), answer

    @in_a_loop
    async def test_the_whole_request_is_sent_and_no_other_providers_data(self) -> None:
        call = ToolCall(id="call00001", name="MARK_tool", arguments={"MARK_field": "MARK_value"})
        foreign = Opaque(provider="another", data={"message": {"signature": "FOREIGN"}})
        schema = {"type": "object", "properties": {"MARK_field": {"description": "MARK_schema"}}}
        sent = await self._sent(
            messages=[
                Message(role="system", content="MARK_system"),
                Message(role="user", content="MARK_user"),
                Message(role="assistant", content="MARK_said", tool_calls=[call], opaque=foreign),
                Message(role="tool", content="MARK_result", call_id=call.id),
            ],
            tools=[ToolSpec(name=call.name, description="MARK_about", schema=schema)],
            sampling=Sampling(temperature=0.375, max_tokens=4321, extra={"MARK_extra": 1}),
        )
        marks = ["system", "user", "said", "value", "result", "about", "schema", "extra"]
        missing = [m for m in [*(f"MARK_{m}" for m in marks), "0.375", "4321"] if m not in sent]
        assert not missing, f"{missing} did not reach the server: {sent}"
        assert "FOREIGN" not in sent, "Another provider's opaque data was sent."

    @in_a_loop
    async def test_what_is_unset_is_not_sent(self) -> None:
        sent = await self._sent()
        assert "temperature" not in sent and "null" not in sent, sent

    @in_a_loop
    async def test_an_image_is_sent_or_refused_and_never_dropped(self) -> None:
        image, call = Image(b"not really a picture"), ToolCall(id="call00001", name="look")
        asked = [
            Message(role="user", content="Look."),
            Message(role="assistant", tool_calls=[call]),
        ]
        for messages in (
            [Message(role="user", content=["Look.", image])],
            [*asked, Message(role="tool", content=image, call_id=call.id)],
        ):
            try:
                sent = await self._sent(messages=messages)
            except ProviderError as error:
                assert "image" in str(error).lower() and not error.retryable, error
            else:
                assert base64.b64encode(image.data).decode() in sent, sent

    @in_a_loop
    async def test_a_failure_has_its_status_and_says_whether_to_try_again(self) -> None:
        for code, retryable in ((400, False), (401, False), (429, True), (503, True)):
            error = await self._failure(status(code))
            assert (error.status, error.retryable) == (code, retryable), error
        assert (await self._failure(drop)).retryable

    @in_a_loop
    async def test_what_is_no_reply_is_an_error(self) -> None:
        await self._failure({"something": "else"})
        await self._failure(chunks("<html>Sign in</html>", kind="text/html"))

    @in_a_loop
    async def test_a_stream_that_ends_early_is_an_error_and_never_a_short_answer(self) -> None:
        events = self.events(_HELLO)
        for count in range(1, len(events)):
            try:
                answer = await self._chat(Server(self.stream(events[:count])), on_text=_ignore)
            except ProviderError as error:
                assert error.retryable, error
            else:
                assert answer.message.text == _HELLO.message.text, answer

    @in_a_loop
    async def test_a_second_attempt_is_announced_and_starts_afresh(self) -> None:
        events, heard = self.events(_HELLO), list[str]()
        first_text = next(at for at, event in enumerate(events) if "one" in json.dumps(event))
        server = Server(self.stream(events[: first_text + 1]), self.stream(events))
        live = {"on_text": heard.append, "on_retry": lambda **_: heard.clear()}
        answer = await self._chat(server, retries=1, **live)
        assert "".join(heard) == answer.message.text == _HELLO.message.text, heard

    @in_a_loop
    async def test_calls_at_the_same_time_do_not_mix(self) -> None:
        async def echo(request: web.Request) -> Handler:
            word = (await request.text()).partition("<<")[2].partition(">>")[0]
            said = Message(role="assistant", content=" ".join([word] * 3))
            return self._answer(attrs.evolve(_HELLO, message=said))

        words = [f"word{number}" for number in range(8)]
        async with self._standing_in(Server(*[echo] * 8)) as provider, Resources() as resources:
            prompts = [[Message(role="user", content=f"<<{word}>>")] for word in words]
            requests = [Request(messages=p, resources=resources, on_text=_ignore) for p in prompts]
            answers = await asyncio.gather(*map(provider.chat, requests))
        assert [answer.message.text.split() for answer in answers] == [[w] * 3 for w in words]

    @in_a_loop
    async def test_the_key_goes_to_the_server_and_nowhere_else(self) -> None:
        server = Server(self._answer(_HELLO))
        shown = repr(await self._chat(server))
        assert _KEY in str(server.requests[0]), "The key was not sent."
        shown += repr(await self._failure(status(401, {"error": {"message": f"Bad key {_KEY}"}})))
        shown += repr(self.provider(base_url=server.url, api_key=_KEY, http=None))
        assert _KEY not in shown, shown
