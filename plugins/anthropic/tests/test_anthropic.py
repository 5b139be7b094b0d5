import dataclasses
import json
import re
from pathlib import Path
from typing import Annotated, Any

import anthropic.types as sdk
import attrs
import jsonschema
import pydantic
import pytest
from kit import add, plugin, results, run
from sdk_types import check_against
from standin import chat, replay

from thena_anthropic import Anthropic
from thena_core import (
    Agent,
    ConfigError,
    Image,
    IncompleteReplyError,
    Message,
    Opaque,
    Price,
    ProviderError,
    Sampling,
    State,
    Thena,
    Tool,
    ToolCall,
    tool,
)
from thena_http import Http
from thena_http.testing import HttpProviderSuite, Server, chunks, status

RECORDED = json.loads((Path(__file__).parent / "recorded.json").read_text())
EVENT = pydantic.TypeAdapter(sdk.RawMessageStreamEvent)
MARK = {"type": "ephemeral"}
both_ways = pytest.mark.parametrize("streamed", [False, True])


def provider(server, model="claude-test", **settings):
    return Anthropic(model, base_url=server.url, http=Http(backoff=0), **settings)


def text(words="ok"):
    return {"type": "text", "text": words}


def use(id="toolu_1", name="add", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments or {"a": 1, "b": 2}}


def thought(words="Hm.", signature="signed"):
    return {"type": "thinking", "thinking": words, "signature": signature}


def message(*blocks, stop=None, usage=None, **fields):
    """A reply that the SDK accepts."""
    blocks = list(blocks or [text()])
    stop = stop or ("tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn")
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-test"}
    usage = {"input_tokens": 41, "output_tokens": 7} | (usage or {})
    whole = head | {"content": blocks, "stop_reason": stop, "usage": usage} | fields
    sdk.Message.model_validate(whole)
    return whole


def events(whole):
    usage, ending = whole["usage"], {k: v for k, v in whole.items() if k.startswith("stop_")}
    start = {k: v for k, v in whole.items() if k not in ending}
    start |= {"content": [], "usage": usage | {"output_tokens": 1}}
    found = [{"type": "message_start", "message": start}]
    for index, block in enumerate(whole["content"]):
        block, deltas = dict(block), []
        for field in ("text", "thinking", "signature"):
            if field in block:
                pieces = re.split("(?= )", block[field])
                deltas += [{"type": f"{field}_delta", field: piece} for piece in pieces]
                block[field] = ""
        deltas += [{"type": "citations_delta", "citation": c} for c in block.pop("citations", ())]
        if "input" in block:
            written, block["input"] = json.dumps(block["input"]) if block["input"] else "", {}
            halves = written[:3], written[3:]
            deltas += [{"type": "input_json_delta", "partial_json": half} for half in halves]
        found.append({"type": "content_block_start", "index": index, "content_block": block})
        found += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        found.append({"type": "content_block_stop", "index": index})
    counts = {"output_tokens": usage["output_tokens"], "input_tokens": None}
    found += [{"type": "message_delta", "delta": ending, "usage": counts}, {"type": "message_stop"}]
    for event in found:
        EVENT.validate_python(event)
    return found


def stream(found):
    found = [found[0], {"type": "ping"}, *found[1:]]
    return chunks(*(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in found))


def sent_as(whole, streamed):
    return stream(events(whole)) if streamed else whole


def refusal(said):
    error = {"type": "invalid_request_error", "message": said}
    return status(400, {"type": "error", "error": error})


def fits_the_sdk(body):
    # The SDK is of a later API version, which has no sampling.
    body = {k: v for k, v in body.items() if k not in ("temperature", "top_p", "top_k")}
    check_against(sdk.MessageCreateParams, body)


class Service(Server):
    """Whatever it was sent must fit the SDK's types, and have no blank text or fifth mark."""

    async def __aexit__(self, *_):
        await super().__aexit__()
        for body in self.bodies:
            fits_the_sdk(body)
            assert json.dumps(body).count('"cache_control"') <= 4
            assert not re.search(r'"text": "( |\\n)*"', json.dumps(body))


async def body_for(*messages, settings=None, **fields):
    async with Service(message()) as server:
        await chat(provider(server, **settings or {}), *messages, **fields)
    return server.bodies[0]


def unmarked(value):
    return json.loads(json.dumps(value).replace(f', "cache_control": {json.dumps(MARK)}', ""))


class TestMessages(HttpProviderSuite):
    def provider(self, **settings):
        return Anthropic("claude-test", **settings)

    def document(self, reply):
        calls = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            for call in reply.message.tool_calls
        ]
        stop = "max_tokens" if reply.finish_reason == "length" else None
        return message(text(reply.message.text), *calls, stop=stop)

    def events(self, reply):
        return events(self.document(reply))

    def stream(self, events):
        return stream(events)


@pytest.mark.parametrize("name", RECORDED)
async def test_recorded_answers(name):
    heard = []
    async with Server(replay(RECORDED[name])) as server:
        reply = await chat(provider(server), on_text=heard.append)
    called = "tool-call" in name
    assert [call.arguments for call in reply.message.tool_calls] == [{"city": "Paris"}] * called
    assert "".join(heard) == reply.message.text == ("" if called else "hello there")
    tools = 204 if "llama-server" in name else 195
    counts = (reply.usage.input_tokens, reply.usage.output_tokens)
    assert counts == ((tools, 29) if called else (37, 3))


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/"])
async def test_the_option_configures_provider_strings_with_or_without_v1(ending):
    async with Service(message()) as server:
        settings = {"base_url": f"{server.url}/gate{ending}", "api_key": "k", "thinking": 2000}
        async with Thena(Agent("a", provider="anthropic:m"), anthropic=settings) as app:
            await app.run("go")
    path, headers, _, body = server.requests[0]
    assert (path, headers["x-api-key"]) == ("/gate/v1/messages", "k")
    assert headers["anthropic-version"] == "2023-06-01"
    assert (body["model"], body["max_tokens"]) == ("m", 22_000)


@pytest.mark.parametrize(("thinking", "kind"), [(True, "adaptive"), ({"type": "new"}, "new")])
async def test_the_option_takes_each_form_of_thinking_and_a_refusal_names_the_others(
    thinking, kind
):
    async with Server(refusal(f"{kind} thinking is not supported on this model")) as server:
        settings = {"base_url": server.url, "thinking": thinking, "cache": "1h"}
        with pytest.raises(ProviderError, match="older ones a budget"):
            await run(Agent("a", provider="anthropic:m"), anthropic=settings)
    assert server.bodies[0]["thinking"]["type"] == kind


async def test_nothing_goes_to_anthropic_without_a_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-environment")
    async with Server() as proxy:
        with pytest.raises(ConfigError, match="needs a key"):
            await run(Agent("a", provider="anthropic:m"), http={"proxy": proxy.url})


@pytest.mark.parametrize(
    "bad", [{"thinking": 1}, {"thinking": "high"}, {"thinking": {}}, {"cache": "2h"}, {"cache": []}]
)
def test_a_bad_setting_is_named_at_once(bad):
    with pytest.raises(ConfigError, match=f"{next(iter(bad))} must be"):
        Anthropic("m", **bad)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("choice", [None, "required", "none", "add"])
async def test_a_foreign_history_is_made_acceptable(choice, streamed):
    ids = ["functions.add:0", "functions.add.0", "call_3"]
    calls = [ToolCall(id=each, name="made up!", arguments={"a": 10**30}) for each in ids]
    body = await body_for(
        Message(role="assistant", content=""),
        Message(role="system", content="rules"),
        Message(role="assistant", content="trimmed"),
        Message(role="user", content=["look", " ", Image(b"a")]),
        Message(role="assistant", content="\n"),
        Message(role="user", content="again"),
        Message(role="assistant", content=" ", tool_calls=calls),
        Message(role="tool", call_id=ids[0], content=[Image(b"b", "image/jpeg")]),
        Message(role="tool", call_id=ids[1], content="", is_error=True),
        Message(role="tool", call_id=ids[2], content="3"),
        Message(role="system", content="later rules"),
        Message(role="user", content=""),
        tools=[tool(add).spec],
        tool_choice=choice,
        sampling=Sampling(stop="x", seed=1, context_size=9, repeat_penalty=1.1),
        on_text=len if streamed else None,
    )
    first, _, looked, asked, answered, later, _ = unmarked(body["messages"])
    assert (first["role"], unmarked(body["system"])) == ("user", [text("rules")])
    assert [block["type"] for block in looked["content"]] == ["text", "image", "text"]
    sent = [block["id"] for block in asked["content"]]
    assert sent == [block["tool_use_id"] for block in answered["content"]]
    assert len(set(sent)) == 3 and sent[2] == "call_3" and re.fullmatch(r"\w+", "".join(sent))
    assert asked["content"][0]["name"] == "unknown_tool"
    picture, failed, _ = answered["content"]
    assert picture["content"][0]["source"]["media_type"] == "image/jpeg"
    assert failed["is_error"] and failed["content"]
    assert later == {"role": "user", "content": [text("later rules")]}
    kind = {None: None, "required": "any", "none": "none", "add": "tool"}[choice]
    assert body.get("tool_choice", {}).get("type") == kind
    with pytest.raises(AssertionError):
        fits_the_sdk(body | {"made_up": 1})


CALLED = [
    Message(role="user", content="go"),
    Message(role="assistant", tool_calls=[ToolCall(id="1", name="add")]),
    Message(role="tool", call_id="1", content=["seen", Image(b"a")]),
]


async def test_a_history_with_calls_and_no_tools_defines_one_that_cannot_be_called():
    body = await body_for(*CALLED)
    assert (len(body["tools"]), body["tool_choice"]) == (1, {"type": "none"})
    assert "tools" not in await body_for(CALLED[0])


async def test_other_models_get_no_tools_that_they_must_not_call_and_images_after_results():
    offer = {"tools": [tool(add).spec], "tool_choice": "none"}
    body = await body_for(*CALLED, settings={"model": "qwen3"}, **offer)
    assert "tools" not in body
    assert body["messages"][2]["content"][0]["content"] == "seen"
    assert body["messages"][3]["content"][1]["type"] == "image"


async def test_a_combinator_at_the_top_of_a_tools_schema_is_described():
    either = Tool("t", "", {"type": "object", "oneOf": [{"required": ["id"]}]}, add)
    schema = (await body_for(tools=[either.spec]))["tools"][0]["input_schema"]
    assert "oneOf" not in schema and "oneOf" in schema["description"]


async def test_extra_joins_the_output_format_and_the_tools():
    search = {"type": "web_search_20250305", "name": "web_search"}
    sampling = Sampling(extra={"output_config": {"effort": "low"}, "tools": [search]})
    schema = {"type": "object", "properties": {}}
    body = await body_for(tools=[tool(add).spec], output_schema=schema, sampling=sampling)
    assert [each["name"] for each in body["tools"]] == ["add", "web_search"]
    assert body["output_config"].keys() == {"effort", "format"}
    assert json.dumps(schema) in body["system"][0]["text"]


async def test_a_long_answer_is_always_fetched_as_a_stream():
    assert "stream" not in await body_for()
    assert (await body_for(sampling=Sampling(max_tokens=64_000)))["stream"] is True


async def test_an_overloaded_stream_is_retried_and_no_text_appears_twice():
    whole = events(message(text("one two three")))
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    heard = []
    async with Service(stream([*whole[:4], overloaded]), stream(whole)) as server:
        live = {"on_text": heard.append, "on_retry": lambda **_: heard.append("|")}
        reply = await chat(provider(server), **live)
    assert ("".join(heard), reply.message.text) == ("one two|one two three", "one two three")


@both_ways
async def test_thinking_goes_back_unchanged_and_in_order_to_that_model_alone(streamed):
    redacted = {"type": "redacted_thinking", "data": "sealed"}
    blocks = [thought("I will add."), text("First "), redacted, use(), thought("", "s2")]
    blocks += [text("then"), use("toolu_2")]
    first = sent_as(message(text(""), *blocks[:5], text("\n"), *blocks[5:]), streamed)
    async with Service(first, message(), message(), message()) as server:
        result = await run(Agent("a", provider=provider(server), tools=[add]))
        state = State.from_json(result.state.to_json())
        for model in ("claude-test", "claude-other"):
            await run(Agent("a", provider=provider(server, model), tools=[add]), state=state)
    assert result.state.history[1].reasoning == "I will add."
    assert [body["messages"][1]["content"] for body in server.bodies[1:3]] == [blocks] * 2
    assert not re.search("signed|sealed|I will", json.dumps(server.bodies[3]))


async def test_what_a_hook_changes_in_a_message_is_what_goes_back():
    async def censor(request, call_next):
        reply = await call_next(request)
        return attrs.evolve(reply, message=attrs.evolve(reply.message, content="[gone]"))

    async with Service(message(thought(), text("a secret"), use()), message()) as server:
        helper = Agent("a", provider=provider(server), tools=[add])
        result = await run(helper, plugins=[plugin(thena_chat=censor)])
    assert server.bodies[1]["messages"][1]["content"] == [thought(), text("[gone]"), use()]
    assert "secret" not in result.state.to_json()


@pytest.mark.parametrize(("version", "expected"), [(1, [thought(), text()]), (2, [text()])])
async def test_stored_thinking_is_read_by_its_version(version, expected):
    parts = [{"kind": "block", "fields": thought()}, {"kind": "text", "length": 2, "fields": {}}]
    async with Service(message()) as server:
        tag = f"anthropic:{server.url}:claude-test"
        stored = Opaque(provider=tag, data={"version": version, "parts": parts})
        said = Message(role="assistant", content="ok", opaque=stored)
        await chat(provider(server), CALLED[0], said, CALLED[0])
    assert server.bodies[0]["messages"][1]["content"] == expected


async def test_thinking_that_is_bound_to_an_earlier_prompt_is_given_up_once_and_for_all():
    stale = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to"
    old, new = message(thought(signature="old"), use()), message(thought(signature="new"), use("2"))
    async with Service(old, refusal(stale), new, message(), message(), refusal(stale)) as server:
        helper = Agent("a", provider=provider(server), tools=[add])
        result = await run(helper)
        await run(helper, state=State.from_json(result.state.to_json()))
        with pytest.raises(ProviderError, match="signature"):
            await run(helper)
    signatures = [re.findall(r'"signature": "(\w+)', json.dumps(body)) for body in server.bodies]
    assert signatures == [[], ["old"], [], ["new"], ["new"], []]


@pytest.mark.parametrize(
    ("thinking", "kind", "kept"),
    [
        (None, None, {"temperature", "top_k", "tool_choice"}),
        (False, "disabled", {"temperature", "top_k", "tool_choice"}),
        (True, "adaptive", {"tool_choice"}),
        ({"type": "between_tools"}, "between_tools", {"tool_choice"}),
        (1024, "enabled", set()),
    ],
)
async def test_thinking_is_not_sent_with_what_it_rules_out(thinking, kind, kept):
    body = await body_for(
        settings={"thinking": thinking},
        tools=[tool(add).spec],
        tool_choice="required",
        sampling=Sampling(temperature=0, top_k=1),
    )
    assert body.get("thinking", {}).get("type") == kind
    assert body.keys() & {"temperature", "top_k", "tool_choice"} == kept


async def test_a_cap_within_the_thinking_budget_is_named():
    with pytest.raises(ConfigError, match="must be above 2000"):
        await body_for(settings={"thinking": 2000}, sampling=Sampling(max_tokens=2000))


async def test_what_a_model_refuses_is_learned_once_and_a_required_call_still_holds():
    forced = refusal('tool_choice: type "tool" and "any" are not supported for this model.')
    warm = refusal("`temperature` is deprecated for this model.")
    answers = [forced, warm, message(text("No need.")), message(use()), message(), message()]
    async with Service(*answers, refusal("temperature: range: 0..1")) as server:
        helper = Agent("a", provider=provider(server), tools=[add], tool_choice="required")

        async def then_forbid(request, call_next):
            reply = await call_next(request)
            if len(server.bodies) == 5:
                await call_next(attrs.evolve(request, tool_choice="none"))
            return reply

        cold = attrs.evolve(helper, sampling=Sampling(temperature=0))
        result = await run(cold, plugins=[plugin(thena_chat=then_forbid)])
        with pytest.raises(ProviderError, match="range"):
            await run(cold)
    assert result.usage.tool_calls == 1
    sent = [("tool_choice" in body, "temperature" in body) for body in server.bodies[:5]]
    assert sent == [(True, True), (False, True), *[(False, False)] * 3]
    assert server.bodies[5]["tool_choice"] == {"type": "none"}


async def test_a_loop_that_began_without_thinking_ends_without_it():
    said = "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found"
    async with Service(refusal(said), message(), message()) as server:
        async with Thena(Agent("a", provider=provider(server, thinking=1024))) as app:
            await app.run(state=State(history=CALLED))
            await app.run("go")
    assert ["thinking" in body for body in server.bodies] == [True, False, True]


def marked_prefixes(body):
    """What the service caches: the request up to each mark."""
    blocks = [*body["tools"], *body["system"]]
    blocks += [block for each in body["messages"] for block in each["content"]]
    return [unmarked(blocks[: at + 1]) for at, each in enumerate(blocks) if "cache_control" in each]


async def test_each_request_is_marked_where_the_one_before_it_wrote_the_cache():
    turns = [message(*(use(f"t{n}_{k}") for k in range(n))) for n in (1, 30, 1, 2, 1)]
    async with Service(*turns, message(), message()) as server:
        helper = Agent("a", provider=provider(server), tools=[add], instructions="Add.")
        result = await run(helper)
        await run(helper, "more", state=State.from_json(result.state.to_json()))
    prefixes = list(map(marked_prefixes, server.bodies))
    assert list(map(len, prefixes)) == [3, 4, 4, 4, 4, 4, 4]
    assert [each[2] for each in prefixes[1:]] == [each[-1] for each in prefixes[:-1]]
    assert {(len(each[0]), len(each[1])) for each in prefixes} == {(1, 2)}
    assert all("cache_control" in body["messages"][-1]["content"][-1] for body in server.bodies)


async def test_marks_do_not_make_earlier_turns_be_encoded_again():
    reads = []

    class Counted(Image):
        def __getattribute__(self, name):
            reads.extend([name] * (name == "media_type"))
            return super().__getattribute__(name)

    async with Service(*[message(use(f"t{n}")) for n in range(6)], message()) as server:
        await run(Agent("a", provider=provider(server), tools=[add]), ["See.", Counted(b"a")])
    assert len(reads) == 1


@pytest.mark.parametrize(("cache", "marks"), [(False, []), ("1h", [MARK | {"ttl": "1h"}] * 3)])
async def test_the_cache_can_be_off_or_last_an_hour(cache, marks):
    body = json.dumps(await body_for(*CALLED, settings={"cache": cache}))
    assert list(map(json.loads, re.findall(r'"cache_control": (\{.*?\})', body))) == marks


@both_ways
@pytest.mark.parametrize(
    ("model", "settings", "rates", "read", "written"),
    [
        ("claude-opus-5", {}, {}, 0.4, 5),
        ("claude-opus-4-5-20251101", {"cache": "1h"}, {}, 0.4, 8),
        ("claude-opus-5-5", {}, {}, 0.2, 5),
        ("claude-fable-5-1", {}, {}, 0.1, 5),
        ("claude-fable-5-1", {}, {"cached_input": 0, "cache_write": 3}, 0, 3),
    ],
)
async def test_the_cache_is_counted_and_priced(streamed, model, settings, rates, read, written):
    counts = {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100}
    async with Service(sent_as(message(usage=counts), streamed)) as server:
        option = provider(server, "", price=Price(input=4, output=20, **rates), **settings)
        async with Thena(Agent("a", provider=f"anthropic:{model}"), anthropic=option) as app:
            usage = (await app.run("go")).usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (1141, 1000, 100)
    assert usage.cost_usd == pytest.approx((41 * 4 + 1000 * read + 100 * written + 7 * 20) / 1e6)


@both_ways
@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (message(stop="max_tokens"), "max_tokens"),
        (message(stop="model_context_window_exceeded"), "token limit"),
        (message(text("Sure"), use(), stop="refusal"), "refusal.*Sure"),
        (message(stop="refusal", stop_details={"type": "refusal", "explanation": "No."}), "No"),
    ],
)
async def test_a_cut_or_refused_answer_is_not_passed_off_as_whole(answer, named, streamed):
    async with Service(sent_as(answer, streamed)) as server:
        with pytest.raises(IncompleteReplyError, match=named) as caught:
            await run(Agent("a", provider=provider(server), tools=[add]))
    assert caught.value.result.usage.tool_calls == 0


async def test_a_cut_or_discarded_call_never_runs_and_an_unknown_ending_is_an_error():
    cut = [each for each in events(message(use(), stop="max_tokens")) if ": 2" not in str(each)]
    discarded = message(use(), stop="schema_enforcement_failed")
    unknown = message() | {"stop_reason": "new_kind"}
    async with Service(discarded, stream(cut), message(stop="stop_sequence"), unknown) as server:
        helper = Agent("a", provider=provider(server), tools=[add])
        result = await run(helper)
        with pytest.raises(ProviderError, match="new_kind"):
            await run(helper)
    assert (result.output, result.usage.tool_calls) == ("ok", 0)
    assert "max_tokens" in results(result.state)[0].text


SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}}


async def test_a_paused_turn_is_continued_and_a_retry_within_it_loses_no_text():
    source = {"type": "web_search_result_location", "url": "u", "encrypted_index": "i"}
    cited = text("Found it.") | {"citations": [source | {"cited_text": "c", "title": "t"}]}
    paused = events(message(text("Looking. "), SEARCH, stop="pause_turn"))
    rest, heard = events(message(cited)), []
    async with Service(stream(paused), stream(rest[:3]), stream(rest), message()) as server:
        live = {"on_text": heard.append, "on_retry": lambda **_: heard.clear()}
        reply = await chat(provider(server), **live)
        await chat(provider(server), CALLED[0], reply.message, CALLED[0])
    assert "".join(heard) == reply.message.text == "Looking. Found it."
    assert (reply.finish_reason, reply.usage.input_tokens) == ("stop", 82)
    assert server.bodies[2]["messages"][-1]["content"] == [text("Looking. "), SEARCH]
    assert server.bodies[3]["messages"][1]["content"] == [text("Looking. "), SEARCH, cited]


async def test_pauses_have_a_limit():
    async with Service(*[message(SEARCH, stop="pause_turn")] * 11) as server:
        with pytest.raises(ProviderError, match="10 pauses"):
            await chat(provider(server))


class Inner(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(min_length=2, pattern="a.*")]


class Bounded(pydantic.BaseModel):
    minimum: Annotated[int, pydantic.Field(ge=1)] = 1
    pair: tuple[int, str]
    inner: set[int] | Inner


@dataclasses.dataclass
class Tree:
    children: "list[Tree]"


async def test_what_the_service_refuses_in_a_schema_is_left_out_and_still_checked():
    good = {"minimum": 1, "pair": [1, "a"], "inner": {"name": "ab"}}
    answers = [message(text(json.dumps(each))) for each in (good | {"minimum": 0}, good)]
    async with Service(*answers) as server:
        result = await run(Agent("a", provider=provider(server), output=Bounded))
    assert (result.output.minimum, result.usage.chat_calls) == (1, 2)
    schema = server.bodies[0]["output_config"]["format"]["schema"]
    jsonschema.validate(good, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(good | {"inner": {"name": "ab", "more": 1}}, schema)
    refused = r'"minimum": \d|minLength|pattern|default|Items'
    assert not re.search(refused, json.dumps(schema))
    assert server.bodies[0]["system"][0]["text"].count("minLength") == 1


@pytest.mark.parametrize(
    ("output", "answer"),
    [(Tree, '{"children": []}'), (dict[str, int], '{"a": 1}'), (list[Any], "[1]")],
)
async def test_a_type_that_the_service_cannot_express_is_not_narrowed(output, answer):
    async with Service(message(text(answer))) as server:
        assert (await run(Agent("a", provider=provider(server), output=output))).output
    assert "output_config" not in server.bodies[0]


async def test_a_schema_that_is_too_complex_is_left_to_the_prompt_for_that_task_alone():
    complex_, five = refusal("Schema is too complex for compilation."), message(text("5"))
    async with Service(complex_, five, five) as server:
        sampling = Sampling(extra={"output_config": {"effort": "low"}})
        async with Thena(
            Agent("a", provider=provider(server), output=int, sampling=sampling)
        ) as app:
            assert [(await app.run("go")).output for _ in "12"] == [5, 5]
    configs = [sorted(body["output_config"]) for body in server.bodies]
    assert configs == [["effort", "format"], ["effort"], ["effort", "format"]]


async def test_used_up_credit_is_not_taken_for_a_wrong_request():
    error = {"type": "invalid_request_error", "message": "Your credit balance is too low."}
    async with Server(status(400, {"type": "error", "error": error})) as server:
        with pytest.raises(ProviderError) as caught:
            await chat(Anthropic("claude", base_url=server.url))
    assert (caught.value.status, caught.value.retryable) == (402, False)
