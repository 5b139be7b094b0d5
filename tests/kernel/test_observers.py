import asyncio
import json
import re

import attrs
import pytest
from kit import add, agent, plugin, reply, run, streamed

from thena_core import (
    Agent,
    Context,
    Event,
    Message,
    ProviderError,
    Reply,
    Thena,
    Trace,
    Usage,
    Workflow,
    from_json,
    hookimpl,
    loop,
    parallel,
    to_json,
    tool,
)
from thena_core.testing import tool_call


class Spy:
    def __init__(self):
        self.events, self.reports = [], []

    @hookimpl
    def thena_event(self, event):
        self.events.append(event)

    @hookimpl
    def thena_report(self, report):
        self.reports.append(report)


def outline(span):
    return [(span.id, span.kind), *(row for child in span.children for row in outline(child))]


async def test_a_run_is_a_tree_whose_ids_are_paths():
    async def fan(ctx):
        return await ctx.map(agent("x", "y", name="a/b"), ["1", "2"])

    expert = agent("e", name="expert")
    calls = [tool_call("expert", prompt="p"), tool_call("made up")]
    lead = agent(calls, "ok", tools=[expert.as_tool("")], name="lead")
    spy = Spy()
    await run(Workflow("flow", parallel(lead, fan), loop(lambda ctx: 1, until=bool)), plugins=[spy])
    assert outline(spy.reports[0].root) == [
        ("flow", "workflow"),
        ("flow/parallel", "parallel"),
        ("flow/parallel/lead", "agent"),
        ("flow/parallel/lead/chat", "chat"),
        ("flow/parallel/lead/expert", "tool"),
        ("flow/parallel/lead/expert/expert", "agent"),
        ("flow/parallel/lead/expert/expert/chat", "chat"),
        ("flow/parallel/lead/unknown_tool", "tool"),
        ("flow/parallel/lead/chat#2", "chat"),
        ("flow/parallel/fan", "step"),
        ("flow/parallel/fan/map", "parallel"),
        ("flow/parallel/fan/map/a%2Fb", "agent"),
        ("flow/parallel/fan/map/a%2Fb/chat", "chat"),
        ("flow/parallel/fan/map/a%2Fb#2", "agent"),
        ("flow/parallel/fan/map/a%2Fb#2/chat", "chat"),
        ("flow/loop", "loop"),
        ("flow/loop/<lambda>", "step"),
    ]
    assert spy.reports[0].events == tuple(spy.events)


async def test_each_node_has_the_usage_of_its_subtree_and_the_trace_survives_json():
    def costing(tokens, name):
        return agent(reply("x", usage=Usage(input_tokens=tokens)), name=name)

    spy = Spy()
    await run(Workflow("flow", costing(1, "a"), costing(2, "b")), plugins=[spy], redact=False)
    root = spy.reports[0].root
    assert [span.usage.input_tokens for span in (root, *root.children)] == [3, 1, 2]
    assert root.duration >= root.children[0].duration > 0
    assert from_json(to_json(spy.reports[0]), Trace) == spy.reports[0]


async def test_a_failed_chats_tokens_are_unknown_and_a_pause_shows_its_question():
    spy = Spy()
    with pytest.raises(ProviderError):
        await run(agent(ProviderError("down")), plugins=[spy])
    assert spy.reports[0].root.children[0].usage == Usage(chat_calls=1)
    await run(lambda ctx: ctx.pause("Sure?"), plugins=[spy], redact=False)
    assert spy.reports[1].root.notes == {"paused_for": "Sure?"}


async def test_an_agents_own_plugin_sees_its_part_of_the_tree():
    spy = Spy()
    await run(Workflow("flow", agent("x", name="a"), agent("y", name="b", plugins=[spy])))
    assert outline(spy.reports[0].root) == [("flow/b", "agent"), ("flow/b/chat", "chat")]
    assert {event.node_id for event in spy.events} == {"flow/b", "flow/b/chat"}


async def test_with_no_observer_no_event_is_built(monkeypatch):
    monkeypatch.setattr(Event, "__init__", lambda *_, **__: pytest.fail("built"))
    assert (await run(agent(tool_call("add", a=1, b=1), "ok", tools=[add]))).output == "ok"


def prompts_from(events):
    """Each chat's whole prompt, put together from what was new in it."""
    known = {None: (None, [])}
    for event in events:
        if event.kind == "chat" and "kept" in (event.content or {}):
            system, messages = known[event.content["base"]]
            new = [message["content"] for message in event.content["messages"]]
            known[event.node_id] = (
                event.content.get("system", system),
                messages[: event.content["kept"]] + new,
            )
    return [[system, *messages] for system, messages in list(known.values())[1:]]


async def test_chat_nodes_hold_only_what_is_new_and_still_give_the_whole_prompt():
    spy = Spy()
    writer = agent(*[tool_call("add", a=1, b=1), "draft"] * 20, tools=[add], instructions="rules")
    rounds = loop(
        writer,
        lambda ctx: "note",
        until=lambda ctx: False,
        max_iterations=20,
        on_exhausted=lambda ctx: None,
    )
    await run(rounds, plugins=[spy], redact=False)
    sent = [[message.text for message in request.messages] for request in writer.provider.requests]
    assert prompts_from(spy.events) == sent
    starts = [
        event.content for event in spy.events if (event.kind, event.phase) == ("chat", "start")
    ]
    assert max(len(content["messages"]) for content in starts) == 2
    assert sum("system" in content for content in starts) == 1


async def test_a_prompt_changed_by_a_hook_is_recorded_as_the_model_saw_it():
    def trim(request, call_next):
        return call_next(
            attrs.evolve(request, messages=request.messages[:1] + request.messages[1:][-2:])
        )

    spy = Spy()
    helper = agent(
        *[tool_call("add", a=n, b=0) for n in range(4)], "ok", tools=[add], instructions="rules"
    )
    await run(helper, plugins=[spy, plugin(thena_chat=trim)], redact=False)
    sent = [[message.text for message in request.messages] for request in helper.provider.requests]
    assert prompts_from(spy.events) == sent


def mask(text):
    return re.sub(r'(?<="password": ")[^"]*', "*", text).replace("hunter2", "*")


async def leaky_run(**options):
    def login(password: str, ctx: Context):
        ctx.note(password="swordfish", tries=2)
        return "token hunter2"

    async def fail(ctx):
        raise ProviderError("bad key hunter2")

    calls = [tool_call("login", password="swordfish"), tool_call("hunter2")]
    helper = agent(calls, "it is hunter2", tools=[login], instructions="use hunter2")
    spy = Spy()
    options["plugins"] = [spy, *options.get("plugins", [])]
    with pytest.raises(ProviderError, match="hunter2") as caught:
        await run(Workflow("flow", helper, fail), "my hunter2", data="private", **options)
    assert caught.value.result.partial == "it is hunter2"
    return spy.events, to_json([spy.events, spy.reports])


async def test_content_is_masked_with_its_field_names_in_view():
    events, written = await leaky_run(plugins=[plugin(thena_redact=mask)])
    assert not re.search("hunter2|swordfish|private", written)
    login = [event for event in events if event.name == "login"]
    assert login[0].content["arguments"] == {"password": "*"}
    assert login[1].notes == {"password": "*", "tries": 2}
    assert login[2].content == {"result": "token *"}
    assert events[-1].content == {"error": "ProviderError: bad key *"}


@pytest.mark.parametrize("redactor", [None, lambda text: 1 / 0, lambda text: [text]])
async def test_without_a_working_redactor_observers_get_the_tree_and_no_content(redactor, caplog):
    events, _ = await leaky_run(plugins=[plugin(thena_redact=redactor)] if redactor else [])
    assert not [event for event in events if event.content or event.notes]
    assert (events[-1].status, events[-1].usage.chat_calls) == ("failed", 2)
    assert "hunter2" not in caplog.text


async def test_each_text_is_masked_once():
    masked = []
    await leaky_run(plugins=[plugin(thena_redact=lambda text: masked.append(text))])
    assert masked.count("token hunter2") == masked.count("it is hunter2") == 1


async def test_tool_descriptions_are_masked_by_each_runs_own_redactors():
    spy, described = Spy(), tool(add, description="Uses hunter2.")
    async with Thena(
        agent(*"abc", tools=[described]), plugins=[spy, plugin(thena_redact=mask)]
    ) as app:
        for options in ({}, {"redact": False}, {}):
            await app.run("go", **options)
    specs = [report.root.children[0].content["tool_specs"] for report in spy.reports]
    assert [json.loads(each)[0]["description"] for each in specs] == [
        "Uses *.",
        "Uses hunter2.",
        "Uses *.",
    ]


async def test_only_redact_false_passes_content_raw():
    _, written = await leaky_run(redact=False)
    assert "swordfish" in written
    assert "private" not in written


async def test_ctx_redact_hides_what_nothing_can_mask():
    def show(ctx):
        return ctx.redact("a hunter2")

    assert (await run(show)).output == "[hidden]"
    assert (await run(show, plugins=[plugin(thena_redact=mask)])).output == "a *"


async def heard(step, **options):
    async with Thena(step) as app:
        return "".join([text async for text in app.start("go", **options).text()])


async def test_listeners_get_real_text_as_it_comes_and_late_ones_get_what_they_missed():
    first_heard = asyncio.Event()

    async def speak(request):
        request.on_text("hunter2 ")
        await first_heard.wait()
        request.on_text("b")
        return "hunter2 b"

    async with Thena(agent(speak), plugins=[plugin(thena_redact=mask)]) as app:
        running = app.start("go", run_id="mine")
        async for _ in running.text():
            first_heard.set()
        assert [text async for text in running.text()] == ["hunter2 ", "b"]
        events = [event async for event in running.events()]
    assert [event.phase for event in events] == ["start", "start", "text", "text", "end", "end"]
    assert {event.run_id for event in events} == {running.id, "mine"}


async def test_only_observe_makes_providers_stream():
    helper = agent(*"abcd")
    async with Thena(helper, plugins=[Spy()]) as app:
        await app.run("go")
        await app.run("go", observe=True)
        await app.start("go")
        await app.start("go", observe=False)
    assert [bool(request.on_text) for request in helper.provider.requests] == [
        False,
        True,
        True,
        False,
    ]


async def test_text_keeps_replies_apart_and_leaves_sub_agents_out():
    def slowly(word):
        async def speak(request):
            for letter in word:
                request.on_text(letter)
                await asyncio.sleep(0)
            return word

        return speak

    expert = agent("inner", name="expert")
    lead = agent(
        reply("Wait.", tool_call("expert", prompt="x")), "Done.", tools=[expert.as_tool("")]
    )
    both = parallel(*(agent(slowly(word), name=word) for word in ("abc", "x", "123456")))
    assert await heard(Workflow("flow", lead, both)) == "Wait.\n\nDone.\n\nabc\n\nx\n\n123456"


@pytest.mark.parametrize(
    ("second", "live"), [(["He", "llo th", "ere"], "Hello there"), (["He", "y"], "Hello\n\nHey")]
)
async def test_a_second_attempt_is_announced_and_no_text_appears_twice(second, live):
    async def retry(request):
        request.on_text("Hello")
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        request.on_retry(attempt=2)
        return streamed(*second)(request)

    async with Thena(agent(retry), redact=False) as app:
        running = app.start("go")
        assert "".join([text async for text in running.text()]) == live
        assert [text async for text in running.text()] == second
        events = [event async for event in running.events()]
    assert [event.phase for event in events][2:6] == ["text", "note", "reset", "text"]
    assert events[3].notes == {"attempt": 2}


async def test_calling_next_again_and_a_rejected_answer_both_withdraw_their_text():
    async def twice(request, call_next):
        await call_next(request)
        return await call_next(request)

    assert await heard(agent(streamed("one"), "two"), plugins=[plugin(thena_chat=twice)]) == "two"
    assert await heard(agent(streamed("no"), "5", output=int)) == "5"


async def test_text_raises_a_failure_rather_than_ending_quietly():
    with pytest.raises(ProviderError):
        await heard(agent(ProviderError("down")))


async def test_loops_side_by_side_each_show_only_what_is_new():
    class Model:
        name = model = "slow"

        async def chat(self, request):
            await asyncio.sleep(0)
            return Reply(message=Message(role="assistant", content=request.messages[0].text))

    rounds = loop(Agent("writer", provider=Model()), until=lambda ctx: len(ctx.state.history) >= 20)

    async def both(ctx):
        return await ctx.map(rounds, ["x", "y"])

    async with Thena(both, redact=False) as app:
        running = app.start()
        events = [each async for each in running.events()]
    assert (await running).output == ["x", "y"]
    starts = [each for each in events if (each.kind, each.phase) == ("chat", "start")]
    assert [len(each.content["messages"]) for each in starts] == [1, 1] + [2] * 18
