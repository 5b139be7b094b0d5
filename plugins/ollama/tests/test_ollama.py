from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Literal

import pydantic
import pytest
from kit import add, run
from ollama import _types as sdk
from standin import chat, closed_port, replay

from thena_core import (
    Agent,
    ConfigError,
    Image,
    LimitError,
    Message,
    ProviderError,
    Resources,
    Sampling,
    Thena,
    Tool,
    ToolCall,
    tool,
)
from thena_http import Http
from thena_http.testing import Server, chunks
from thena_ollama import Ollama

RECORDED = json.loads((Path(__file__).parent / "recorded.json").read_text())


def provider(server, **settings):
    return Ollama("m", base_url=server.url, http=Http(backoff=0), **settings)


def line(content="", done=True, **message):
    return {"message": {"role": "assistant", "content": content, **message}, "done": done}


def lines(*documents):
    return chunks(*(json.dumps(each) + "\n" for each in documents), kind="application/x-ndjson")


@pytest.mark.parametrize(
    ("name", "calls", "finish"),
    [
        ("plain", [], "stop"),
        ("plain-stream", [], "stop"),
        ("length-cutoff", [], "length"),
        ("tool-call", [{"city": "Paris"}], "tool_calls"),
        ("tool-call-stream", [{"city": "Paris"}], "tool_calls"),
        ("tool-call-parallel-stream", [{"city": "Oslo"}, {"a": 1, "b": 2}], "tool_calls"),
        ("tool-call-cut-mid-arguments-stream", [], "length"),
    ],
)
async def test_recorded_answers(name, calls, finish):
    heard = []
    async with Server(replay(RECORDED[name])) as server:
        reply = await chat(provider(server), on_text=heard.append)
    assert ([call.arguments for call in reply.message.tool_calls], reply.finish_reason) == (
        calls,
        finish,
    )
    assert "".join(heard) == reply.message.text
    assert reply.usage.input_tokens > 0 < reply.usage.output_tokens
    assert reply.usage.cached_tokens is None


@pytest.mark.parametrize(
    "swallowed",
    [
        lambda: replay(RECORDED["tool-call-unknown-name"]),
        lambda: replay(RECORDED["tool-call-broken-json"]),
        lambda: line(thinking="only this"),
    ],
)
async def test_a_swallowed_call_is_retried_a_bounded_number_of_times(swallowed):
    async with Server(swallowed(), line("ok"), *(swallowed() for _ in range(5))) as server:
        helper = Agent("a", provider=provider(server), tools=[add])
        assert (await run(helper)).output == "ok"
        with pytest.raises(LimitError, match="empty"):
            await run(helper)


@pytest.mark.parametrize(
    ("broken", "complaint"),
    [
        (lambda: replay(RECORDED["error-runner-killed-mid-stream"]), "unexpected EOF"),
        (lambda: lines(line("half", done=False)), "before it was complete"),
    ],
)
async def test_a_stream_that_breaks_is_an_error(broken, complaint):
    async with Server(*(broken() for _ in range(4))) as server:
        with pytest.raises(ProviderError, match=complaint):
            await chat(provider(server))


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("error-unknown-model", "`ollama pull m`"),
        ("overflow-truncate-false", "context_size"),
        ("error-tools-unsupported", "lists tools"),
    ],
)
async def test_errors_name_the_fix(name, fix):
    async with Server(replay(RECORDED[name])) as server:
        with pytest.raises(ProviderError, match=fix):
            await chat(provider(server))


async def test_when_nothing_listens_the_message_gives_the_command():
    with pytest.raises(ProviderError, match="`ollama serve`") as caught:
        await run(
            Agent("a", provider="ollama:m"), ollama={"base_url": closed_port()}, http={"retries": 0}
        )
    assert caught.value.retryable


async def test_embeddings_are_never_truncated():
    answers = [{"embeddings": [[1.0], [2.0]]}, replay(RECORDED["embed-overflow-truncate-false"])]
    async with Server(*answers) as server, Resources() as resources:
        assert await provider(server).embed(["a", "b"], resources) == [[1], [2]]
        assert await provider(server).embed([], resources) == []
        with pytest.raises(ProviderError, match="context_size"):
            await provider(server).embed(["long"], resources)
    assert server.bodies[0] == {"model": "m", "input": ["a", "b"], "truncate": False}
    sdk.EmbedRequest.model_validate(server.bodies[0], extra="forbid")


async def test_thinking_is_kept_apart_and_sent_back_with_the_calls():
    call = {"function": {"name": "add", "arguments": {"a": 1, "b": 1}}}
    first = lines(line(thinking="Let me ", done=False), line(thinking="add.", tool_calls=[call]))
    second = lines(line("<thi", done=False), line("nk>more</think>", done=False), line("2"))
    async with Server(first, second) as server:
        async with Thena(Agent("a", provider=provider(server, think=True), tools=[add])) as app:
            running = app.start("go")
            assert [text async for text in running.text()] == ["2"]
    assert [each.reasoning for each in running.state.history] == [None, "Let me add.", None, "more"]
    _, asked, answered = server.bodies[1]["messages"]
    assert (asked["thinking"], answered["tool_name"]) == ("Let me add.", "add")
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]


async def test_requests_fit_the_sdks_types():
    history = [
        Message(role="user", content=["look", Image(b"a")]),
        Message(role="assistant", tool_calls=[ToolCall(id="1", name="add", arguments={"a": 1})]),
        Message(role="tool", call_id="1", content="2"),
    ]
    sampling = Sampling(
        temperature=0,
        top_p=0.5,
        top_k=2,
        seed=1,
        max_tokens=9,
        stop="x",
        context_size=64,
        repeat_penalty=1.1,
        extra={"options": {"num_thread": 1}, "logprobs": True},
    )
    async with Server({"capabilities": ["vision"]}, line("ok")) as server:
        ollama = provider(server, think="low", keep_alive="5m")
        await chat(
            ollama,
            *history,
            tools=[tool(add).spec],
            sampling=sampling,
            output_schema={"type": "object"},
        )
    body = server.bodies[1]
    # The server has these two, and the SDK does not.
    assert (body.pop("truncate"), body.pop("shift")) == (False, False)
    sdk.ChatRequest.model_validate(body, extra="forbid")
    options = sdk.Options.model_validate(body["options"], extra="forbid")
    assert (options.num_predict, options.num_ctx, options.num_thread, body["stream"]) == (
        9,
        64,
        1,
        False,
    )
    assert body["messages"][0] == {"role": "user", "content": "look", "images": ["YQ=="]}
    assert sdk.Message.model_validate(body["messages"][1]).tool_calls[0].function.arguments == {
        "a": 1
    }


async def test_a_model_that_cannot_see_is_not_left_to_guess():
    async with Server({"capabilities": ["completion"]}) as server:
        with pytest.raises(ProviderError, match="cannot see"):
            await run(Agent("a", provider=provider(server)), ["What is this?", Image(b"a")])


async def test_nor_when_the_image_comes_from_a_later_tool_call():
    def screenshot() -> Image:
        return Image(b"a")

    asks = line(tool_calls=[{"function": {"name": "screenshot", "arguments": {}}}])
    async with Server(asks, {"capabilities": ["completion"]}) as server:
        with pytest.raises(ProviderError, match="cannot see"):
            await run(Agent("a", provider=provider(server), tools=[screenshot]))


class Place(pydantic.BaseModel):
    kind: Literal["city"]
    floor: int = pydantic.Field(3, ge=1, description="Which.")


class Trip(pydantic.BaseModel):
    stops: list[Place]


@dataclasses.dataclass
class Folder:
    inside: list[Folder]


async def sent_schema(offered):
    async with Server(line("ok")) as server:
        await chat(provider(server), tools=[offered.spec])
    return server.bodies[0]["tools"][0]["function"]["parameters"]


async def test_references_are_inlined_and_dropped_keywords_are_described():
    def plan(trip: Trip, folder: Folder): ...

    schema = await sent_schema(tool(plan))
    assert "$" not in json.dumps(schema)
    assert schema["properties"]["trip"]["properties"]["stops"]["items"]["properties"] == {
        "kind": {"type": "string", "enum": ["city"]},
        "floor": {"type": "integer", "description": "Which. (default: 3, minimum: 1)"},
    }
    assert schema["properties"]["folder"]["properties"]["inside"]["items"]["type"] == "object"


async def test_references_that_explode_or_lead_nowhere_are_refused():
    def both(level):
        return {"properties": {name: {"$ref": f"#/$defs/{level}"} for name in "ab"}}

    exploding = both(0) | {
        "$defs": {str(level): both(level + 1) for level in range(40)} | {"40": {}}
    }
    with pytest.raises(ConfigError, match="simpler schema"):
        await sent_schema(Tool("t", "", exploding, add))
    with pytest.raises(ConfigError, match="not in it"):
        await sent_schema(Tool("t", "", both(0), add))
