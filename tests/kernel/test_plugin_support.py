"""What the kernel gives to plugins that trim, trace, ask and resume."""

import contextlib
import json

import attrs
import pytest
from kit import add, agent, plugin, run

from thena_core import (
    ConfigError,
    Message,
    State,
    Thena,
    Usage,
    Workflow,
    log_failure,
    loop,
    parallel,
    printable,
    tool,
)
from thena_core.testing import tool_call


async def test_one_hook_can_have_an_order_of_its_own():
    called = []

    def noting(name, order):
        def note(call_next):
            called.append(name)
            return call_next()

        return plugin(order, thena_step=note, thena_chat=lambda call_next: note(call_next))

    both_ends = noting("both ends", -1)
    both_ends.hook_order = {"thena_chat": 1}
    await run(agent("ok"), plugins=[noting("plain", 0), both_ends])
    assert called == ["both ends", "plain", "plain", "both ends"]


async def test_a_function_that_one_hook_adds_is_a_tool_for_the_next():
    adding = plugin(thena_tools=lambda tools: [*tools, add])
    hiding = plugin(thena_tools=lambda tools: [each for each in tools if each.name != "add"])
    helper = agent("ok")
    await run(helper, plugins=[adding, hiding])
    assert helper.provider.requests[0].tools == ()


@pytest.mark.parametrize(("hook", "value"), [("thena_prompt", 5), ("thena_tools", add)])
async def test_a_wrong_return_names_its_hook(hook, value):
    with pytest.raises(ConfigError, match=f"A {hook} hook returned"):
        await run(agent("ok"), plugins=[plugin(**{hook: lambda: value})])


async def test_a_trimmed_conversation_is_not_shown_whole_on_every_turn():
    def last_turn(request, call_next):
        return call_next(attrs.evolve(request, messages=request.messages[-2:]))

    events = []
    helper = agent(*[tool_call("add", a=n, b=1) for n in range(20)], "ok", tools=[add])
    await run(
        helper,
        redact=False,
        plugins=[plugin(thena_chat=last_turn, thena_event=lambda event: events.append(event))],
    )
    prompts, shown = {None: []}, 0
    for event in events:
        if event.kind == "chat" and event.content and "messages" in event.content:
            base, kept, new = (event.content[key] for key in ("base", "kept", "messages"))
            prompts[event.node_id] = prompts[base][:kept] + new
            shown += len(new)
    sent = [[each.text for each in request.messages] for request in helper.provider.requests]
    assert [[each["content"] for each in prompt] for prompt in prompts.values()][1:] == sent
    assert shown < 3 * 20


async def test_extras_are_stored_merged_from_branches_and_never_sent():
    def keeping(key):
        async def keep(ctx):
            ctx.state.extras[key] = ["kept"]
            ctx.state.extras.pop("stale", None)

        return keep

    async def private(ctx):
        await ctx.map(keeping("private"), ["x"])

    reader = agent("ok")
    flow = Workflow("flow", parallel(keeping("a"), keeping("b")), private, reader)
    given = State(extras={"old": 1, "stale": 2})
    state = State.from_json((await run(flow, state=given)).state.to_json())
    assert state.extras == {"old": 1, "a": ["kept"], "b": ["kept"]}
    assert given.extras == {"old": 1, "stale": 2}
    assert "kept" not in repr(reader.provider.requests)


async def test_another_steps_output_is_not_taken_for_the_callers():
    second = agent("b", name="second")
    await run(Workflow("flow", agent("a", name="first"), second))
    assert [each.author for each in second.provider.requests[0].messages] == [None, "first"]


@pytest.mark.parametrize(
    ("act", "status"),
    [
        (lambda ctx: ctx.stop(), "stopped"),
        (lambda ctx: ctx.pause(), "paused"),
        (lambda ctx: ctx.stop(error=ConfigError("no")), "failed"),
    ],
)
async def test_a_hook_can_tell_how_a_node_ended(act, status):
    seen = []

    async def watch(ctx, call_next):
        try:
            await call_next()
        except BaseException as error:
            seen.append((ctx.ending(error).status, len(ctx.pending)))

    with contextlib.suppress(ConfigError):
        await run(act, plugins=[plugin(thena_step=watch)])
    assert seen == [(status, status == "paused")]


async def test_asking_tries_the_answers_then_the_function_or_the_hook_and_then_pauses():
    async def asks(ctx):
        return [await ctx.ask("own", lambda _: False), await ctx.ask("hook"), dict(ctx.answers)]

    hook = plugin(thena_ask=lambda question: question.info.upper())
    assert (await run(asks, plugins=[hook])).output[:2] == [False, "HOOK"]
    [question] = (await run(asks, plugins=[plugin(thena_ask=lambda: None)])).pending
    answered = await run(asks, plugins=[hook], answers={question.id: "given"})
    assert answered.output == [False, "given", {"asks?1": False, question.id: "given"}]


async def test_a_hook_sees_the_tool_and_the_step():
    seen = []

    def watch(ctx, call_next):
        seen.append((ctx.step.name, ctx.tool.name, ctx.tool.repeatable, ctx.tool.step))
        return call_next()

    expert = agent("42", name="expert")
    tools = [add, tool(add, name="again", repeatable=True), expert.as_tool("Knows.")]
    calls = [tool_call(name, a=1, b=2) for name in ("add", "again")]
    lead = agent(*calls, tool_call("expert", prompt="?"), "ok", name="lead", tools=tools)
    await run(lead, plugins=[plugin(thena_tool_call=watch)])
    assert seen == [
        ("lead", "add", False, None),
        ("lead", "again", True, None),
        ("lead", "expert", True, expert),
    ]
    flow = Workflow("flow", loop(lead, until=bool, on_exhausted=agent(name="last")))
    assert [each.name for each in flow.walk()] == ["flow", "loop", "lead", "expert", "last"]


async def test_a_hook_restores_the_prompt_an_output_and_usage():
    def restore(ctx, call_next):
        if ctx.node.parent is None:
            ctx.restore(prompt="earlier", usage=Usage(tool_calls=2))
        if ctx.node.name != "skipped":
            return call_next()
        ctx.state.history.append(Message(role="user", content="restored"))
        return ctx.restore(output=7)

    async def after(ctx):
        ctx.charge(Usage(tool_calls=1))
        return [ctx.prompt, ctx.output, ctx.usage.tool_calls, ctx.earlier_usage.tool_calls]

    flow = Workflow("flow", agent(name="skipped"), after)
    result = await run(flow, None, plugins=[plugin(thena_step=restore)])
    assert (result.output, result.usage.tool_calls) == (["earlier", 7, 3, 2], 3)
    assert [each.text for each in result.state.history[:-1]] == ["restored"]


def test_an_app_masks_text_outside_a_run():
    assert Thena(agent(), plugins=[plugin(thena_redact=lambda text: text[0])]).redact("ab") == "a"
    assert Thena(agent()).redact("ab") == "[hidden]"


def test_printable_text_cannot_drive_a_terminal_and_json_stays_the_same_json():
    text = "\x1b[2J\x9b\x7f\r\n\u202eé 👩\u200d💻\U000e0041\ud800"
    assert printable(text, keep="\n") == (
        "\\u001b[2J\\u009b\\u007f\\r\n\\u202eé 👩\u200d💻\U000e0041\\ud800"
    )
    strict = printable(json.dumps(text, ensure_ascii=False), strict=True)
    assert strict.isprintable() and "é 👩" in strict and json.loads(strict) == text


def test_a_logged_failure_has_no_chain_and_forges_no_line(caplog):
    try:
        raise OSError("disk\x1b[2J\nERROR forged") from ValueError("hunter" + "2")
    except OSError as error:
        log_failure("A page is lost", error)
    first, *rest = caplog.messages[0].split("\n")
    assert first == "A page is lost" and all(line.startswith("  ") for line in rest)
    assert "OSError: disk\\u001b[2J" in caplog.text and "hunter2" not in caplog.text


async def test_what_is_kept_follows_the_history_that_it_was_kept_with():
    def keeps(value):
        async def step(ctx):
            before = ctx.kept("key")
            ctx.keep("key", value)
            return before

        return step

    async def whole(ctx):
        seen = [await ctx.run(keeps(0))]
        seen += await ctx.map(keeps("private"), ["a", "b"])
        seen += await ctx.run(parallel(keeps(1), lambda ctx: ctx.kept("key")))
        return [*seen, ctx.kept("key")]

    assert (await run(whole)).output == [None, 0, 0, 0, 0, 1]
