import dataclasses
import json
import re
from pathlib import Path

import openai.types.responses as sdk
import pydantic
import pytest
from kit import add, results, run
from sdk_types import check_against
from standin import chat, replay

from thena_core import (
    Agent,
    ConfigError,
    Image,
    IncompleteReplyError,
    Message,
    ProviderError,
    Sampling,
    State,
    Thena,
    ToolCall,
    Usage,
    tool,
)
from thena_http import Http
from thena_http.testing import HttpProviderSuite, Server, chunks, sse, status
from thena_openai import OpenAI

RECORDED = json.loads((Path(__file__).parent / "recorded-responses.json").read_text())
EVENT = pydantic.TypeAdapter(sdk.ResponseStreamEvent)
both_ways = pytest.mark.parametrize("streamed", [False, True])


def provider(server, model="m", **settings):
    return OpenAI(model, base_url=server.url, api="responses", http=Http(backoff=0), **settings)


def said(text="ok", id="msg_1", **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    head = {"type": "message", "id": id, "role": "assistant", "status": "completed"}
    return head | {"content": content} | fields


def call(call_id="call_1", arguments='{"a":1,"b":2}', name="add", **fields):
    head = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
    return head | {"name": name, "arguments": arguments} | fields


def reasoning(sealed="sealed", *summary):
    summary = [{"type": "summary_text", "text": text} for text in summary]
    return {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": sealed}


def response(*items, cut=None, **fields):
    """A reply that the SDK accepts."""
    usage = {"input_tokens": 41, "output_tokens": 7, "total_tokens": 48}
    usage["input_tokens_details"] = {"cached_tokens": 20, "cache_write_tokens": 10}
    usage["output_tokens_details"] = {"reasoning_tokens": 3}
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "error": None}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": usage}
    whole |= {"output": list(items or [said()]), "status": "incomplete" if cut else "completed"}
    whole |= {"incomplete_details": cut and {"reason": cut}} | fields
    sdk.Response.model_validate(whole)
    return whole


def events(whole):
    begun = whole | {"output": [], "status": "in_progress", "usage": None, "error": None}
    found = [("created", {"response": begun})]
    for index, item in enumerate(whole["output"]):
        at, parts = {"output_index": index}, item.get("content") or []
        opened = {k: {"content": [], "encrypted_content": "cut"}.get(k, v) for k, v in item.items()}
        found.append(("output_item.added", at | {"item": opened}))
        for text in (part["text"] for part in parts if part["type"] == "output_text"):
            place = at | {"item_id": item["id"], "content_index": 0, "logprobs": []}
            found += [("output_text.delta", place | {"delta": w}) for w in re.split("(?= )", text)]
        found.append(("output_item.done", at | {"item": item}))
    found.append((whole["status"], {"response": whole}))
    found = [
        {"type": f"response.{kind}", "sequence_number": number} | fields
        for number, (kind, fields) in enumerate(found)
    ]
    for event in found:
        EVENT.validate_python(event)
    return found


def stream(found):
    return chunks(*(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in found))


def sent_as(whole, streamed):
    return stream(events(whole)) if streamed else whole


class Service(Server):
    """Whatever it was sent must fit the SDK's types, and ask it to store nothing."""

    async def __aexit__(self, *_):
        await super().__aexit__()
        for body in self.bodies:
            check_against(sdk.ResponseCreateParams, body)
            assert body["store"] is False


class TestResponses(HttpProviderSuite):
    def provider(self, **settings):
        return OpenAI("m", api="responses", **settings)

    def document(self, reply):
        calls = [call(c.id, json.dumps(c.arguments), c.name) for c in reply.message.tool_calls]
        cut = "max_output_tokens" if reply.finish_reason == "length" else None
        return response(said(reply.message.text), *calls, cut=cut)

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
    assert [each.arguments for each in reply.message.tool_calls] == [{"city": "Paris"}] * called
    assert reply.message.text == ("" if called else "hello there")
    assert "".join(heard) == (reply.message.text if "stream" in name else "")
    assert reply.usage.output_tokens == (29 if called else 3)
    assert reply.message.opaque is None


@pytest.mark.parametrize(
    ("host", "api", "path", "cap"),
    [
        ("api.openai.com", None, "responses", "max_output_tokens"),
        ("eu.api.openai.com", None, "responses", "max_output_tokens"),
        ("api.openai.com", "chat", "chat/completions", "max_completion_tokens"),
        ("notapi.openai.com", None, "chat/completions", "max_tokens"),
        ("other.test", "responses", "responses", "max_output_tokens"),
    ],
)
async def test_responses_is_the_default_for_openais_own_hosts_alone(host, api, path, cap):
    # The stand-in plays a proxy, so that nothing is sent to the name in the address.
    async with Server(status(404)) as proxy:
        settings = {"base_url": f"http://{host}/v1", "api_key": "k", "http": {"proxy": proxy.url}}
        helper = Agent("a", provider="openai:m", sampling=Sampling(max_tokens=50))
        async with Thena(helper, openai=settings | {"api": api}) as app:
            with pytest.raises(ProviderError, match="404") as caught:
                await app.run("go")
    assert proxy.requests[0].path.endswith(f"/v1/{path}") and proxy.bodies[0][cap] == 50
    assert ('api="chat"' in str(caught.value)) == (path == "responses")


async def test_an_unknown_api_and_stop_sequences_are_refused():
    with pytest.raises(ConfigError, match='"chat" or "responses"'):
        OpenAI("m", api="response")
    async with Server() as server:
        with pytest.raises(ConfigError, match="no stop sequences"):
            await chat(provider(server), sampling=Sampling(stop="x"))


@pytest.mark.parametrize("choice", [None, "required", "none", "add"])
async def test_a_foreign_history_fits_the_sdks_types_and_tools_are_not_strict(choice):
    ids = ["x" * 100, "functions.add:1"]
    history = [
        Message(role="system", content="rules"),
        Message(role="user", content=["look", Image(b"a")]),
        Message(
            role="assistant", content="So.", tool_calls=[ToolCall(id=i, name="!") for i in ids]
        ),
        Message(role="tool", call_id=ids[0], content=[Image(b"b", "image/jpeg")]),
        Message(role="tool", call_id=ids[1], content=""),
    ]
    extra = {"text": {"verbosity": "low"}, "reasoning": {"effort": "low"}}
    async with Service(response()) as server:
        await chat(
            provider(server),
            *history,
            tools=[tool(add).spec],
            tool_choice=choice,
            output_schema={"type": "object"},
            sampling=Sampling(temperature=0.5, top_p=0.5, seed=1, top_k=2, extra=extra),
            on_text=len,
        )
    body = server.bodies[0]
    sent = [item["call_id"] for item in body["input"][3:]]
    assert sent[:2] == sent[2:] and len(sent[0]) <= 64 and sent[1] == ids[1]
    assert body["input"][5]["output"][0]["image_url"] == "data:image/jpeg;base64,Yg=="
    assert body["tools"][0]["strict"] is False
    assert body["text"].keys() == {"verbosity", "format"}
    with pytest.raises(AssertionError):
        check_against(sdk.ResponseCreateParams, body | {"made_up": 1})


@both_ways
async def test_reasoning_phase_and_namespace_go_back_in_order_to_that_model_alone(streamed):
    items = [reasoning("one", "I will add."), said("Adding.", phase="commentary"), call()]
    items += [reasoning("two"), call("call_2", namespace="math")]
    first = response(items[0] | {"content": None}, *items[1:], reasoning("leads nowhere"))
    last = said("3", phase="final_answer")
    answers = [sent_as(first, streamed), sent_as(response(last), streamed), response(), response()]
    async with Service(*answers) as server:
        result = await run(Agent("a", provider=provider(server), tools=[add]))
        state = State.from_json(result.state.to_json())
        for model in ("m", "other"):
            await run(Agent("a", provider=provider(server, model), tools=[add]), state=state)
    asked = result.state.history[1]
    assert (asked.text, asked.reasoning, result.output) == ("Adding.", "I will add.", "3")
    assert server.bodies[0]["include"] == ["reasoning.encrypted_content"]
    assert [body["input"][1:-2] for body in server.bodies[1:2]] == [items]
    assert server.bodies[2]["input"][1:6] == items
    assert server.bodies[2]["input"][-2]["phase"] == "final_answer"
    assert not re.search('"one"|"two"|rs_|fc_|msg_|phase', json.dumps(server.bodies[3]))


async def test_reasoning_that_only_the_server_could_have_kept_is_not_referred_to():
    async with Service(response(reasoning(None, "Hm."), said(), call()), response()) as server:
        await run(Agent("a", provider=provider(server), tools=[add]))
    assert not re.search("rs_|fc_|msg_", json.dumps(server.bodies[1]))


@dataclasses.dataclass
class Verdict:
    approved: bool


async def test_commentary_is_neither_the_answer_nor_a_part_of_it():
    aside, answer = said("Let me see.", phase="commentary"), '{"approved": true}'
    answers = [response(aside), response(aside, said(answer, phase="final_answer"))]
    async with Service(*(sent_as(each, True) for each in answers), response()) as server:
        async with Thena(Agent("a", provider=provider(server), output=Verdict)) as app:
            running = app.start("go")
            assert "".join([text async for text in running.text()]) == answer
            result = await running
        await run(Agent("a", provider=provider(server)), state=result.state)
    assert result.output == Verdict(True)
    assert server.bodies[0]["text"]["format"]["strict"] is True
    assert server.bodies[2]["input"][1] == aside


async def test_reasoning_of_another_account_is_given_up_once_and_for_all():
    error = {"message": "It could not be verified.", "code": "invalid_encrypted_content"}
    answers = [response(reasoning("old"), call()), status(400, {"error": error})]
    async with Service(*answers, response(reasoning("new"), call("2")), response()) as server:
        await run(Agent("a", provider=provider(server), tools=[add]))
    sealed = [re.findall(r'_content": "(\w+)', json.dumps(body)) for body in server.bodies]
    assert sealed == [[], ["old"], [], ["new"]]


async def test_a_model_that_does_not_reason_is_not_asked_for_reasoning_twice():
    error = {"message": "Encrypted content is not supported with this model.", "param": "include"}
    async with Service(status(400, {"error": error}), response(call()), response()) as server:
        await run(Agent("a", provider=provider(server), tools=[add]))
    assert ["include" in body for body in server.bodies] == [True, False, False]


@both_ways
@pytest.mark.parametrize(
    ("answer", "cap", "named"),
    [
        (response(reasoning(), cut="max_output_tokens"), None, "max_tokens"),
        (response(cut="reasoning_deadline_exceeded"), None, "limit"),
        (response(said(), call(), cut="content_filter"), None, "filter"),
        (response(said(content=[{"type": "refusal", "refusal": "No."}])), None, "refusal.*No"),
        (response(), 7, "max_tokens"),
    ],
)
async def test_a_cut_or_refused_answer_is_not_passed_off_as_whole(answer, cap, named, streamed):
    async with Service(sent_as(answer, streamed)) as server:
        helper = Agent("a", provider=provider(server), sampling=Sampling(max_tokens=cap))
        with pytest.raises(IncompleteReplyError, match=named):
            await run(helper)


async def test_a_cut_call_never_runs():
    cut = response(call(arguments='{"a": 1, "b'), cut="max_output_tokens")
    async with Service(cut, response()) as server:
        result = await run(Agent("a", provider=provider(server), tools=[add]))
    assert "max_tokens" in results(result.state)[0].text
    assert server.bodies[1]["input"][1]["arguments"] == "{}"


@pytest.mark.parametrize("form", ["whole", "failed", "named event", "unnamed event"])
@pytest.mark.parametrize(("code", "attempts"), [("server_error", 4), ("invalid_prompt", 1)])
async def test_a_failure_under_status_200_is_retried_by_its_own_code(form, code, attempts):
    error = {"code": code, "message": "It broke."}
    failed = response(status="failed", error=error)
    broken = [
        *events(response())[:3],
        EVENT.validate_python(error | {"type": "error", "sequence_number": 3}).model_dump(),
    ]
    forms = {"whole": failed, "failed": stream(events(failed)), "named event": stream(broken)}
    async with Service(*[forms.get(form, sse(*broken))] * 4) as server:
        with pytest.raises(ProviderError, match="It broke"):
            await chat(provider(server))
    assert len(server.requests) == attempts


async def test_an_error_event_with_no_code_is_retried_and_an_unfinished_response_is_no_answer():
    nameless = {"type": "error", "code": None, "message": "It broke."}
    async with Service(stream([nameless]), response(status="queued")) as server:
        with pytest.raises(ProviderError, match="queued"):
            await chat(provider(server))


async def test_items_count_when_the_last_event_leaves_them_out_and_usage_is_read():
    *found, last = events(response(reasoning(), call()))
    last["response"]["output"] = []
    async with Service(stream([*found, last])) as server:
        reply = await chat(provider(server))
    assert (reply.finish_reason, "sealed" in str(reply.message.opaque)) == ("tool_calls", True)
    counts = {"input_tokens": 41, "cached_tokens": 20, "cache_write_tokens": 10, "output_tokens": 7}
    assert reply.usage == Usage(chat_calls=1, **counts)
