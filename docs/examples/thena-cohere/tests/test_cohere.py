import json
import re

import pytest

from thena_cohere import Cohere
from thena_core import (
    Agent,
    Message,
    ProviderError,
    Reply,
    Request,
    Resources,
    Sampling,
    Thena,
    ToolCall,
    ToolSpec,
    Usage,
)
from thena_core.testing import in_a_loop
from thena_http.testing import HttpProviderSuite, Server, sse

ENDINGS = {"stop": "COMPLETE", "tool_calls": "TOOL_CALL", "length": "MAX_TOKENS"}
USAGE = Usage(input_tokens=41, output_tokens=7)
HELLO = Reply(message=Message(role="assistant", content="Hello."), usage=USAGE)


def events(reply):
    """`reply` as Cohere streams it."""

    def event(kind, index, **message):
        return {"type": kind, "index": index, "delta": {"message": message}}

    stream = [{"type": "message-start", "id": "1", "delta": {"message": {"role": "assistant"}}}]
    if plan := reply.message.reasoning:
        stream.append({"type": "tool-plan-delta", "delta": {"message": {"tool_plan": plan}}})
    if words := re.findall(r"\S+\s*", reply.message.text):
        stream.append(event("content-start", 0, content={"type": "text", "text": ""}))
        stream += [event("content-delta", 0, content={"text": word}) for word in words]
        stream.append({"type": "content-end", "index": 0})
    for index, call in enumerate(reply.message.tool_calls):
        start = {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": ""},
        }
        stream.append(event("tool-call-start", index, tool_calls=start))
        for piece in json.dumps(call.arguments).partition(":"):
            more = {"function": {"arguments": piece}}
            stream.append(event("tool-call-delta", index, tool_calls=more))
        stream.append({"type": "tool-call-end", "index": index})
    billed = {"input_tokens": reply.usage.input_tokens, "output_tokens": reply.usage.output_tokens}
    end = {"finish_reason": ENDINGS[reply.finish_reason], "usage": {"billed_units": billed}}
    return [*stream, {"type": "message-end", "delta": end}]


class TestConformance(HttpProviderSuite):
    def provider(self, **settings):
        return Cohere("command-a-03-2025", **settings)

    def events(self, reply):
        return events(reply)


@in_a_loop
async def test_a_tool_loop_through_the_entry_point():
    def add(a: int, b: int) -> int:
        return a + b

    call = ToolCall(id="add_1", name="add", arguments={"a": 2, "b": 3})
    asking = Message(role="assistant", tool_calls=[call], reasoning="I will add.")
    first = Reply(message=asking, finish_reason="tool_calls", usage=USAGE)
    sampling = Sampling(top_p=0.5, top_k=4, stop="END", context_size=8192)
    agent = Agent("sums", provider="cohere:command", tools=[add], sampling=sampling)
    async with Server(sse(*events(first)), sse(*events(HELLO))) as server:
        app = Thena(agent, cohere={"base_url": server.url, "api_key": "key"})
        async with app:
            result = await app.run("2 + 3?")

    assert (result.output, result.usage.input_tokens) == ("Hello.", 82)
    assert result.state.history[1].reasoning == "I will add."
    sent = server.requests[1]
    assert (sent.path, sent.headers["authorization"]) == ("/v2/chat", "Bearer key")
    assert sent.body.pop("tools")[0]["function"]["parameters"]["required"] == ["a", "b"]
    function = {"name": "add", "arguments": '{"a":2,"b":3}'}
    calls = [{"id": "add_1", "type": "function", "function": function}]
    assert sent.body.pop("messages")[1:] == [
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "add_1", "content": "5"},
    ]
    assert sent.body == {
        "model": "command",
        "stream": True,
        "p": 0.5,
        "k": 4,
        "stop_sequences": ["END"],
    }


async def chat(server, **fields):
    async with server, Resources() as resources:
        request = Request(
            messages=[Message(role="user", content="Hi.")], resources=resources, **fields
        )
        return await Cohere("command", base_url=server.url, http={"retries": 0}).chat(request)


@pytest.mark.parametrize(
    ("choice", "offered", "sent"),
    [
        (None, "ab", None),
        ("required", "ab", "REQUIRED"),
        ("b", "b", "REQUIRED"),
        ("none", "", None),
    ],
)
@in_a_loop
async def test_tool_choice(choice, offered, sent):
    server = Server(sse(*events(HELLO)))
    tools = [ToolSpec(name=name, description="", schema={"type": "object"}) for name in "ab"]
    await chat(server, tools=tools, tool_choice=choice)
    [body] = server.bodies
    assert [tool["function"]["name"] for tool in body.get("tools", [])] == list(offered)
    assert body.get("tool_choice") == sent


@in_a_loop
async def test_a_generation_that_fails_is_not_an_answer():
    end = {"type": "message-end", "delta": {"finish_reason": "ERROR", "error": "overloaded"}}
    with pytest.raises(ProviderError, match="ERROR: overloaded"):
        await chat(Server(sse(*events(HELLO)[:-1], end)))
