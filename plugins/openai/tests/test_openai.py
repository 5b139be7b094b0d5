import dataclasses
import json
from pathlib import Path

import attrs
import openai.types.chat as sdk
import pytest
from kit import add, plugin, results, run
from sdk_types import check_against
from standin import chat, replay

from thena_core import (
    Agent,
    ConfigError,
    Image,
    IncompleteReplyError,
    Message,
    ProviderError,
    Resources,
    Sampling,
    Thena,
    ToolCall,
    Usage,
    tool,
)
from thena_http import Http
from thena_http.testing import Server, sse, status
from thena_openai import OpenAI

RECORDED = json.loads((Path(__file__).parent / "recorded.json").read_text())
SERVERS = ["llama-server", "ollama-v1"]


def provider(server, model="m", **settings):
    return OpenAI(model, base_url=f"{server.url}/v1", http=Http(backoff=0), **settings)


def completion(content="ok", finish="stop", usage=None, **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": content, **message},
    }
    return {"choices": [choice], "usage": usage}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(arguments, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


async def reply_to(answer, **fields):
    async with Server(answer) as server:
        return await chat(provider(server), **fields)


@pytest.mark.parametrize("source", SERVERS)
@pytest.mark.parametrize("asked_to_stream", [False, True])
@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("plain", []),
        ("plain-stream", []),
        ("tool-call", [{"city": "Paris"}]),
        ("tool-call-stream", [{"city": "Paris"}]),
        ("tool-call-parallel-stream", [{"city": "Oslo"}, {"a": 1, "b": 2}]),
    ],
)
async def test_recorded_answers_are_read_by_their_content_type(
    source, asked_to_stream, name, calls
):
    heard = []
    on_text = heard.append if asked_to_stream else None
    reply = await reply_to(replay(RECORDED[f"{source}/{name}"]), on_text=on_text)
    assert [call.arguments for call in reply.message.tool_calls] == calls
    assert ("Paris" in reply.message.text) == (not calls)
    assert "".join(heard) == (reply.message.text if asked_to_stream else "")
    assert reply.usage.input_tokens > reply.usage.output_tokens > 0


A, B = '{"a": 1}', '{"b": 2}'


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"a"', "f", id="1"), piece(": 1}"), piece(B, "g", id="2")],
        [
            piece(A, "f", id="1", index=0),
            piece('{"b"', "g", id="2", index=0),
            piece(": 2}", index=0),
        ],
        [
            piece("", "f", id="1", index=0),
            piece("", "g", id="2", index=1),
            piece(A, index=0),
            piece(B, index=1),
        ],
        [piece("", "f", id="1"), piece("", "g", id="2"), piece(A, id="1"), piece(B, id="2")],
        [piece(A, "f"), piece(B, "g")],
        [piece(A, "f", id="", index=0), piece(B, "g", id="", index=0)],
        [piece(A, "f", id="same", index=0), piece(B, "g", id="same", index=1)],
        [
            piece('{"a"', "f", id="1", index=0),
            piece(": 1}", "f", id="1", index=0),
            piece({"b": 2}, "g", index=1),
        ],
        [
            piece("", "f", id="1", index=0),
            piece(A, id="other", index=0),
            piece(B, "g", id="2", index=1),
        ],
    ],
)
async def test_call_deltas_give_the_right_calls_however_they_are_numbered(pieces):
    reply = await reply_to(sse(*(delta(tool_calls=[each]) for each in pieces), delta("stop")))
    assert [(call.name, call.arguments) for call in reply.message.tool_calls] == [
        ("f", {"a": 1}),
        ("g", {"b": 2}),
    ]


@pytest.mark.parametrize("ids", [[None, None], ["1", "2"]])
async def test_two_calls_of_one_tool_at_one_index_stay_two(ids):
    reply = await reply_to(
        sse(delta("stop", tool_calls=[piece(A, "f", index=0, id=each) for each in ids]))
    )
    assert [call.arguments for call in reply.message.tool_calls] == [{"a": 1}] * 2


@pytest.mark.parametrize("arguments", ["", None, {}, "null", " "])
async def test_a_call_with_no_id_no_arguments_and_finish_reason_stop_runs(arguments):
    async def ping():
        return "pong"

    async with Server(
        completion(None, tool_calls=[piece(arguments, "ping", id="")]), completion()
    ) as server:
        await run(Agent("a", provider=provider(server), tools=[ping]))
    _, asked, answered = server.bodies[1]["messages"]
    assert asked["content"] == ""
    assert asked["tool_calls"][0]["function"]["arguments"] == "{}"
    assert answered == {
        "role": "tool",
        "tool_call_id": asked["tool_calls"][0]["id"],
        "content": "pong",
    }
    assert answered["tool_call_id"]


@pytest.mark.parametrize(
    "name", ["tool-call-cut-mid-arguments", "tool-call-cut-mid-arguments-stream"]
)
async def test_cut_arguments_never_run_and_never_go_back_broken(name):
    async def get_weather(city: str = ""):
        raise AssertionError

    async with Server(replay(RECORDED[f"llama-server/{name}"]), completion()) as server:
        result = await run(Agent("a", provider=provider(server), tools=[get_weather]))
    assert "max_tokens" in results(result.state)[0].text
    assert server.bodies[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert result.usage.tool_calls == 0


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (lambda: replay(RECORDED["llama-server/length-cutoff"]), "max_tokens"),
        (lambda: replay(RECORDED["ollama-v1/tool-call-cut-mid-arguments"]), "max_tokens"),
        (lambda: completion(None, refusal="I cannot."), "refusal.*I cannot"),
        (lambda: sse(delta(refusal="I can"), delta("stop", refusal="not.")), "I cannot"),
        (lambda: completion("half", "content_filter"), "filter"),
    ],
)
async def test_a_cut_refused_or_filtered_answer_is_not_passed_off_as_whole(answer, named):
    async with Server(answer()) as server:
        with pytest.raises(IncompleteReplyError, match=named):
            await run(Agent("a", provider=provider(server)))


@pytest.mark.parametrize("name", [None, "functions.add<|channel|>"])
async def test_a_name_that_no_tool_could_have_is_not_sent_back(name):
    async with Server(completion(tool_calls=[piece(A, name)]), completion()) as server:
        await run(Agent("a", provider=provider(server), tools=[add]))
    assert server.bodies[1]["messages"][1]["tool_calls"][0]["function"]["name"] == "unknown_tool"


async def test_what_goes_out_follows_a_hook_that_rewrites_earlier_messages():
    def shout(request, call_next):
        first, *rest = request.messages
        first = attrs.evolve(first, content=f"turn {len(rest)}")
        return call_next(attrs.evolve(request, messages=[first, *rest]))

    asks = completion(tool_calls=[piece('{"a": 1, "b": 1}', "add")])
    async with Server(asks, asks, completion()) as server:
        helper = Agent("a", provider=provider(server), tools=[add])
        await run(helper, plugins=[plugin(thena_chat=shout)])
    sent = [(body["messages"][0]["content"], len(body["messages"])) for body in server.bodies]
    assert sent == [("turn 0", 1), ("turn 2", 3), ("turn 4", 5)]


async def test_a_stream_that_just_closes_is_retried_and_then_an_error():
    def crash():
        return replay(RECORDED["ollama-v1/error-runner-killed-mid-stream"])

    whole = sse(delta(content="The story"), delta("stop", content=" ends."), done=False)
    async with Server(crash(), whole, *(crash() for _ in range(4))) as server:
        async with Thena(Agent("a", provider=provider(server))) as app:
            running = app.start("go")
            assert (await running).output == "The story ends."
            assert "".join([text async for text in running.text()]) == "The story ends."
            with pytest.raises(ProviderError, match="before it was complete"):
                await app.run("go")


@pytest.mark.parametrize(
    "answer", [{"choices": []}, {"choices": [5]}, [1], completion("x", "error")]
)
async def test_json_that_is_no_completion_is_a_provider_error(answer):
    async with Server(*[answer] * 4) as server:
        with pytest.raises(ProviderError):
            await chat(provider(server))


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (None, {}),
        ({"prompt_tokens": 0, "completion_tokens": 0}, {}),
        (
            {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 30},
            {"input_tokens": 9, "output_tokens": 21},
        ),
        (
            {
                "prompt_tokens": 9,
                "completion_tokens": 2,
                "prompt_tokens_details": {"cached_tokens": 4},
                "cost": 0.5,
            },
            {"input_tokens": 9, "output_tokens": 2, "cached_tokens": 4, "cost_usd": 0.5},
        ),
    ],
)
async def test_usage_is_asked_for_and_read_from_the_last_chunk(reported, expected):
    async with Server(
        sse(delta("stop", content="x"), {"choices": [], "usage": reported})
    ) as server:
        reply = await chat(provider(server), on_text=len)
    assert server.bodies[0]["stream_options"] == {"include_usage": True}
    assert reply.usage == Usage(chat_calls=1, **expected)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_and_signatures_go_back_untouched_to_that_server_alone(field):
    signature = {"google": {"thought_signature": "abc"}}
    thinking = sse(
        delta(
            **{field: "Let me "},
            reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "Let me "}],
        ),
        delta(
            **{field: "add."},
            reasoning_details=[
                {"type": "reasoning.text", "index": 0, "text": "add.", "signature": "s"}
            ],
        ),
        delta(
            "tool_calls",
            tool_calls=[piece('{"a": 1, "b": 1}', "add", id="1", extra_content=signature)],
        ),
    )
    async with (
        Server(thinking, completion("2"), completion()) as server,
        Server(completion()) as other,
    ):
        result = await run(Agent("a", provider=provider(server), tools=[add]))
        await run(Agent("a", provider=provider(other)), state=result.state)
        await run(Agent("a", provider=provider(server, "another")), state=result.state)
    assert (result.output, result.state.history[1].reasoning) == ("2", "Let me add.")
    sent = server.bodies[1]["messages"][1]
    assert (sent[field], sent["tool_calls"][0]["extra_content"]) == ("Let me add.", signature)
    assert sent["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Let me add.", "signature": "s"}
    ]
    for body in (other.bodies[0], server.bodies[2]):
        assert "Let me" not in json.dumps(body)
        assert "abc" not in json.dumps(body)


async def test_the_token_cap_holds_on_a_server_that_refuses_max_tokens():
    message = "Unsupported parameter: 'max_tokens' is not supported with this model."
    async with (
        Server(status(400, {"error": {"message": message}}), completion(), completion()) as server,
        Thena(Agent("a", provider=provider(server), sampling=Sampling(max_tokens=5))) as app,
    ):
        await app.run("go")
        await app.run("go")
    caps = [(body.get("max_tokens"), body.get("max_completion_tokens")) for body in server.bodies]
    assert caps == [(5, None), (None, 5), (None, 5)]


async def test_a_cap_that_is_too_large_is_an_error_and_is_not_renamed_away():
    async with Server(
        status(400, {"error": "'max_tokens' or 'max_completion_tokens' is too large"})
    ) as server:
        with pytest.raises(ProviderError, match="too large"):
            await chat(provider(server), sampling=Sampling(max_tokens=10**9))


async def test_a_server_that_refuses_stream_options_still_streams():
    refusal = status(400, {"error": "Unrecognized request argument supplied: stream_options"})
    async with Server(refusal, sse(delta("stop", content="ok"))) as server:
        assert (await chat(provider(server), on_text=len)).message.text == "ok"
    assert "stream_options" not in server.bodies[1]


async def test_what_is_unset_is_not_sent_and_extra_is():
    async with Server(completion(), completion()) as server:
        await chat(provider(server))
        sampling = Sampling(
            temperature=0, top_k=3, context_size=9, repeat_penalty=1.1, extra={"user": "u"}
        )
        await chat(provider(server), sampling=sampling)
    bare = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    assert server.bodies[0] == bare
    assert server.bodies[1] == bare | {
        "temperature": 0,
        "top_k": 3,
        "repeat_penalty": 1.1,
        "repetition_penalty": 1.1,
        "user": "u",
    }
    assert "authorization" not in server.requests[0].headers


@pytest.mark.parametrize("choice", [None, "required", "none", "add"])
async def test_requests_fit_the_sdks_types(choice):
    calls = [ToolCall(id=name, name="add", arguments={"a": 10**30}) for name in "12"]
    history = [
        Message(role="system", content="rules"),
        Message(role="user", content=["look", Image(b"a")]),
        Message(role="assistant", content=""),
        Message(role="user", content="again"),
        Message(role="assistant", tool_calls=calls),
        Message(role="tool", call_id="1", content=[Image(b"b", "image/jpeg")]),
        Message(role="tool", call_id="2", content="2"),
    ]
    async with Server(completion()) as server:
        await chat(
            provider(server),
            *history,
            tools=[tool(add).spec],
            tool_choice=choice,
            output_schema={"type": "object"},
            sampling=Sampling(temperature=0.5, top_p=0.5, seed=1, max_tokens=9, stop="x"),
            on_text=len,
        )
    body = server.bodies[0]
    check_against(sdk.completion_create_params.CompletionCreateParamsStreaming, body)
    assert [each["role"] for each in body["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
    ]
    assert body["messages"][1]["content"][1]["image_url"] == {"url": "data:image/png;base64,YQ=="}
    assert body["messages"][5]["content"][1]["image_url"] == {"url": "data:image/jpeg;base64,Yg=="}
    with pytest.raises(AssertionError):
        check_against(
            sdk.completion_create_params.CompletionCreateParamsStreaming, body | {"made_up": 1}
        )


@dataclasses.dataclass
class Closed:
    names: list[str] | None


@dataclasses.dataclass
class Optional:
    names: list[str] | None = None


@pytest.mark.parametrize(
    ("output", "strict"), [(Closed, True), (Optional, False), (dict[str, None], False)]
)
async def test_strict_mode_is_asked_for_when_the_schema_allows_it(output, strict):
    async with Server(completion('{"names": null}')) as server:
        await run(Agent("a", provider=provider(server), output=output))
    assert server.bodies[0]["response_format"]["json_schema"]["strict"] is strict


async def test_the_option_configures_provider_strings():
    async with Server(completion(usage={"prompt_tokens": 10**6, "completion_tokens": 0})) as server:
        settings = {
            "base_url": f"{server.url}/v1/",
            "api_key": "k",
            "price": {"input": 2, "output": 1},
            "http": {"retries": 0},
        }
        async with Thena(Agent("a", provider="openai:org/m:free"), openai=settings) as app:
            assert (await app.run("go")).usage.cost_usd == 2
    sent = server.requests[0]
    assert (sent.path, sent.headers["authorization"], sent.body["model"]) == (
        "/v1/chat/completions",
        "Bearer k",
        "org/m:free",
    )


async def test_nothing_goes_to_openai_without_a_key_and_the_environment_is_not_read(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    async with Server() as proxy:
        with pytest.raises(ConfigError, match="needs a key"):
            await run(Agent("a", provider="openai:m"), http={"proxy": proxy.url})


async def test_azure_gets_its_own_header_and_keeps_its_query():
    # The stand-in plays a proxy, so that nothing is sent to the name in the address.
    async with Server(completion()) as proxy:
        url = "http://mine.openai.azure.com/openai/deployments/d?api-version=2024-10-21"
        await chat(OpenAI("m", base_url=url, api_key="k", http=Http(proxy=proxy.url)))
    assert proxy.requests[0].path.endswith("/deployments/d/chat/completions?api-version=2024-10-21")
    assert proxy.requests[0].headers["api-key"] == "k"


async def test_embeddings_come_in_order_in_batches_and_all_or_not_at_all():
    async def embed(request):
        texts = (await request.json())["input"]
        return {
            "data": [{"index": at, "embedding": [float(text)]} for at, text in enumerate(texts)][
                ::-1
            ]
        }

    async with Server(embed, embed, {"data": []}) as server, Resources() as resources:
        vectors = await provider(server).embed([str(n) for n in range(200)], resources)
        assert vectors == [[n] for n in range(200)]
        with pytest.raises(ProviderError, match="one vector for each"):
            await provider(server).embed(["a"], resources)
