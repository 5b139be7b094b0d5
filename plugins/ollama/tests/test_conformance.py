import json
import re

import attrs
import pytest

from thena_core import Message, ProviderError, Reply
from thena_http.testing import HttpProviderSuite, chunks
from thena_ollama import Ollama


class TestOllama(HttpProviderSuite):
    def provider(self, **settings):
        return Ollama("m", **settings)

    def document(self, reply, text=None):
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in reply.message.tool_calls
        ]
        return {
            "message": {
                "content": reply.message.text if text is None else text,
                "tool_calls": calls,
            },
            "done": True,
            "done_reason": "length" if reply.finish_reason == "length" else "stop",
            "prompt_eval_count": reply.usage.input_tokens,
            "eval_count": reply.usage.output_tokens,
        }

    def events(self, reply):
        words = re.split("(?= )", reply.message.text)
        return [*({"message": {"content": word}} for word in words), self.document(reply, "")]

    def stream(self, events):
        return chunks(*(json.dumps(event) + "\n" for event in events), kind="application/x-ndjson")


def sending(change):
    return lambda chat, request: chat(attrs.evolve(request, **change(request)))


def without_images(request):
    return {"messages": [attrs.evolve(each, content=each.text) for each in request.messages]}


async def never_fails(chat, request):
    try:
        return await chat(request)
    except ProviderError:
        return Reply(message=Message(role="assistant", content="one"))


async def loses_the_status(chat, request):
    try:
        return await chat(request)
    except ProviderError:
        raise ProviderError("failed") from None


async def keeps_one_call(chat, request):
    reply = await chat(request)
    message = attrs.evolve(reply.message, tool_calls=reply.message.tool_calls[:1])
    return attrs.evolve(reply, message=message)


async def signs_with_the_key(chat, request):
    return attrs.evolve(await chat(request), model=chat.__self__.api_key)


async def shares_its_reply(chat, request):
    return await request.resources.get("reply", lambda: chat(request))


@pytest.mark.parametrize(
    ("test", "fault"),
    [
        ("text_calls_and_counts", keeps_one_call),
        ("the_whole_request", sending(lambda request: {"messages": request.messages[1:]})),
        ("what_is_unset", sending(lambda r: {"sampling": attrs.evolve(r.sampling, temperature=1)})),
        ("an_image", sending(without_images)),
        ("a_failure", loses_the_status),
        ("what_is_no_reply", never_fails),
        ("a_stream_that_ends_early", never_fails),
        ("a_second_attempt", sending(lambda _: {"on_retry": dict})),
        ("calls_at_the_same_time", shares_its_reply),
        ("the_key", signs_with_the_key),
    ],
)
def test_the_suite_finds_a_fault(test, fault, monkeypatch):
    chat = Ollama.chat
    monkeypatch.setattr(Ollama, "chat", lambda self, request: fault(chat.__get__(self), request))
    [name] = [name for name in dir(TestOllama) if name.startswith(f"test_{test}")]
    with pytest.raises(AssertionError):
        getattr(TestOllama(), name)()
