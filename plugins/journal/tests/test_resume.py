"""Resuming in one process: after a pause, a failure, a stop or a cancellation."""

import asyncio
import contextlib
import dataclasses

import attrs
import pytest
from kit import Stall, agent, plugin, results, run

from thena_core import (
    Agent,
    ConfigError,
    Context,
    Message,
    ProviderError,
    Request,
    State,
    Thena,
    ToolError,
    Usage,
    Workflow,
    loop,
    parallel,
    tool,
)
from thena_core.testing import ScriptedProvider, tool_call
from thena_journal import MismatchError

USED = Usage(input_tokens=10, output_tokens=1, cost_usd=0.5)


@dataclasses.dataclass
class Notes:
    items: list = dataclasses.field(default_factory=list)
    count: int = 0


async def confirm(ctx):
    return ctx.pause("Go on?")


async def answered(step, journal, prompt="go", **options):
    """Run to a pause, and answer in a new app until it is done."""
    result = await run(step, prompt, journal=journal, **options)
    assert result.status == "paused"
    while result.status == "paused":
        answers = {each.id: "yes" for each in result.pending}
        result = await run(step, None, journal=journal, run_id=result.run_id, answers=answers)
    return result


def counted(function):
    """`function`, with the number of its calls in `.calls`."""

    async def step(ctx):
        step.calls += 1
        return function(ctx)

    step.calls, step.__name__ = 0, function.__name__.strip("<>")
    return step


async def test_nothing_finished_is_run_again_and_each_answer_reaches_its_call(database):
    ran = []

    def plain(ctx: Context):
        ran.append("plain")
        ctx.state.tasks.append("from the tool")

    async def guarded(n: int, ctx: Context):
        ran.append(f"{n} {ctx.pause()}")

    calls = [tool_call("guarded", n=1), tool_call("plain"), tool_call("guarded", n=2)]
    model = ScriptedProvider(calls, "done", usage=USED)
    helper = Agent("helper", provider=model, tools=[plain, guarded])
    first = await run(helper, "go", journal=database, state={"memory": ["kept"]})
    one, two = [each.id for each in first.pending]
    again = {"journal": database, "run_id": first.run_id}
    assert (await run(helper, None, answers={two: "b"}, **again)).status == "paused"
    result = await run(helper, None, answers={one: "a"}, **again)
    assert (result.output, ran) == ("done", ["plain", "2 b", "1 a"])
    assert (result.state.tasks, result.state.memory) == (["from the tool"], ["kept"])
    assert [each.role for each in result.state.history] == [
        "user",
        "assistant",
        *["tool"] * 3,
        "assistant",
    ]
    assert (result.usage.chat_calls, result.usage.cost_usd) == (2, 1.0)
    assert await run(helper, "go", **again) == result == await run(helper, None, **again)


async def test_a_resumed_run_ends_as_one_that_was_never_paused(journal):
    def build(pausing):
        def note(text: str, ctx: Context):
            ctx.shared.items.append(text)
            ctx.state.memory.append(text)

        async def fan_out(ctx):
            ctx.shared.items.append("before")
            parts = await ctx.map(agent("x", "y", name="part"), ["a", "b"])
            await ctx.run(pausing)
            ctx.shared.count += 1
            return parts

        expert = agent(tool_call("note", text="deep"), "42", name="expert", tools=[note])
        lead = agent(
            tool_call("expert", prompt="?"), "led", name="lead", tools=[expert.as_tool(".")]
        )
        judge = agent('{"count": 1}', '{"count": 2}', name="judge", output=Notes)
        return Workflow(
            "flow",
            parallel(lead, fan_out),
            loop(
                judge,
                Workflow("inner", pausing, lambda _: None),
                counted(lambda ctx: ctx.shared.count),
                until=lambda ctx: len(ctx.state.history) > 9,
            ),
            pausing,
            lambda ctx: ctx.shared,
            shared=Notes,
        )

    async def agreed(ctx):
        return "yes"

    agreed.__name__ = "confirm"
    expected, result = await run(build(agreed)), await answered(build(confirm), journal)
    assert sorted(result.output.items) == sorted(expected.output.items) == ["before", "deep"]
    assert (result.output.count, result.usage) == (1, expected.usage)
    assert result.state.history[:-1] == expected.state.history[:-1]
    assert result.state.memory == ["deep"]


async def test_a_finished_agent_is_skipped_with_its_hooks_and_keeps_its_type(journal):
    answers = []
    noting = plugin(thena_response=lambda response: answers.append(response))
    judge = agent('{"count": 3}', output=Notes, plugins=[noting])

    async def after(ctx):
        verdict = ctx.output
        ctx.pause()
        return verdict

    assert (await answered(Workflow("flow", judge, after), journal)).output == Notes(count=3)
    assert len(answers) == 1


async def test_what_a_hook_made_of_a_steps_output_is_restored(journal):
    async def sign(ctx, call_next):
        return f"{await call_next()}!" if ctx.agent else await call_next()

    flow = Workflow("flow", agent("hi", plugins=[plugin(thena_step=sign)]), confirm)
    result = await answered(flow, journal)
    assert [each.text for each in result.state.history] == ["go", "hi!", "yes"]


async def test_an_unfinished_branch_does_not_make_its_changes_twice(journal):
    other_ended = asyncio.Event()

    async def slow(ctx):
        await asyncio.sleep(0)
        ctx.shared.items.append("slow")
        ctx.shared.count += 1
        await other_ended.wait()
        ctx.pause()

    async def quick(ctx):
        await asyncio.sleep(0.01)
        ctx.shared.items.append("quick")
        ctx.shared.count += 10
        other_ended.set()

    flow = Workflow("flow", parallel(slow, quick), lambda ctx: ctx.shared, shared=Notes)
    shared = (await answered(flow, journal)).output
    assert (sorted(shared.items), shared.count) == (["quick", "slow"], 11)


async def test_a_change_in_a_steps_own_task_is_not_lost_to_an_unfinished_sibling(journal):
    async def with_tasks(ctx):
        async def append():
            await asyncio.sleep(0.01)
            ctx.shared.items.append("kept")

        await asyncio.gather(append())

    async def waits(ctx):
        await asyncio.sleep(0.02)
        ctx.pause()

    flow = Workflow("flow", parallel(with_tasks, waits), lambda ctx: ctx.shared, shared=Notes)
    assert (await answered(flow, journal)).output.items == ["kept"]


async def test_children_in_a_steps_own_tasks_get_their_own_answers_in_any_order(journal):
    delays = [[0.02, 0], [0, 0.02]]
    echo = counted(lambda ctx: ctx.prompt.upper())

    async def spread(ctx):
        async def one(word, delay):
            await asyncio.sleep(delay)
            ctx.shared.items.append(word + await ctx.run(echo, word))

        await asyncio.gather(*map(one, "ab", delays.pop(0)))
        ctx.pause()
        return ctx.shared.items

    result = await answered(Workflow("flow", spread, shared=Notes), journal)
    assert (sorted(result.output), echo.calls) == (["aA", "bB"], 2)


async def test_loops_side_by_side_see_shared_as_they_did(journal):
    async def count(ctx):
        await asyncio.sleep(0.001)
        ctx.shared.count += 1
        ctx.shared.items.append(ctx.node.id)

    def counting(name):
        return Workflow(name, loop(count, until=lambda ctx: ctx.shared.count >= 7), confirm)

    seen = []
    looking = plugin(thena_step=lambda ctx, call_next: seen.append(ctx.shared) or call_next())
    flow = Workflow(
        "flow", parallel(counting("a"), counting("b")), lambda ctx: ctx.shared, shared=Notes
    )
    assert (await answered(flow, journal, plugins=[looking])).output == seen[0]


async def test_a_failed_call_is_tried_again_and_one_that_was_handled_is_not(journal):
    flaky = agent(ProviderError("down", status=503), name="flaky")
    spare = agent(ProviderError("down too"), "spare", name="spare")

    async def careful(ctx):
        try:
            return await ctx.run(flaky)
        except ProviderError as error:
            return [error.status, await ctx.run(spare)]

    with pytest.raises(ProviderError, match="down too"):
        await run(careful, journal=journal, run_id="r")
    assert journal.run("r").status == "failed"
    assert (await run(careful, journal=journal, run_id="r")).output == [503, "spare"]


@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_a_failure_that_was_only_cleaned_up_after_is_tried_again(journal, depth):
    flaky, ran = agent(ProviderError("down"), ProviderError("down"), "up"), []

    def guarded(child):
        async def step(ctx):
            try:
                output = await ctx.run(child)
                await ctx.run(named("send", ran))
                return output
            finally:
                await ctx.run(named("clean", ran))

        return step

    step = [guarded(flaky), Workflow("flow", guarded(flaky)), guarded(guarded(flaky))][depth]
    for _ in range(2):
        with pytest.raises(ProviderError):
            await run(step, journal=journal, run_id="r")
    assert (await run(step, journal=journal, run_id="r")).output == "up"
    layers = 2 if depth == 2 else 1
    assert ran == ["clean"] * 2 * layers + ["send", "clean"] * layers


@pytest.mark.parametrize("repeatable", [False, True])
async def test_a_tool_that_was_cut_is_repeated_only_if_it_may_be(journal, repeatable):
    stall, ran = Stall(), []

    @tool(repeatable=repeatable)
    async def pay():
        ran.append(1)
        return "paid" if stall.cut else await stall.wait()

    helper = agent(tool_call("pay"), "ok", tools=[pay])
    async with Thena(helper, journal=journal) as app:
        running = app.start("go", run_id="r")
        await stall.reached.wait()
        running.cancel()
        await running
        result = await app.run(run_id="r")
    assert ("outcome is unknown" in results(result.state)[0].text) != repeatable
    assert len(ran) == 1 + repeatable


async def test_a_call_that_was_cut_before_a_guard_let_it_by_still_runs(journal):
    stall = Stall()

    async def guard(call, call_next):
        return await (call_next(call) if stall.cut else stall.wait())

    helper = agent(tool_call("pay"), "ok", tools=[tool(lambda: "paid", name="pay")])
    async with Thena(helper, journal=journal, plugins=[plugin(thena_tool_call=guard)]) as app:
        running = app.start("go", run_id="r")
        await stall.reached.wait()
        running.cancel()
        await running
        assert results((await app.run(run_id="r")).state)[0].text == "paid"


async def test_a_call_that_waits_for_a_guard_does_not_run_without_that_guard(journal):
    async def guard(ctx, call, call_next):
        if not ctx.pause():
            raise ToolError("No.")
        return await call_next(call)

    ran, guarded = [], {"plugins": [plugin(thena_tool_call=guard)]}
    helper = agent(tool_call("pay"), "ok", tools=[tool(lambda: ran.append(1), name="pay")])
    again = {"journal": journal, "run_id": "r"}
    refusal = {(await run(helper, **guarded, **again)).pending[0].id: False}
    for answers in ({}, refusal):
        with pytest.raises(MismatchError, match="no plugin asks now"):
            await run(helper, answers=answers, **again)
    result = await run(helper, **guarded, **again)
    assert (results(result.state)[0].text, ran) == ("No.", [])


async def test_a_guards_refusal_stands(journal):
    def refuse():
        refuse.calls = getattr(refuse, "calls", 0) + 1
        raise ToolError("No.")

    def ask(ctx: Context):
        return ctx.pause()

    def guard(call, call_next):
        return refuse() if call.name == "pay" else call_next(call)

    tools = [tool(lambda: "paid", name="pay"), ask]
    helper = agent(
        tool_call("pay"),
        tool_call("ask"),
        "ok",
        tools=tools,
        plugins=[plugin(thena_tool_call=guard)],
    )
    assert [each.text for each in results((await answered(helper, journal)).state)] == [
        "No.",
        "yes",
    ]


async def test_a_budget_holds_across_attempts_and_the_ledger_is_charged_once(journal):
    class Ledger:
        spent = 0

        async def remaining(self, ctx):
            return 100

        async def charge(self, ctx, usage):
            self.spent += usage.cost_usd

    ran, ledger = [], Ledger()
    ping = tool(lambda: ran.append(1), name="ping")
    model = ScriptedProvider([tool_call("ping")] * 3, "ok", usage=USED)
    helper = Agent("helper", provider=model, tools=[ping])
    async with Thena(
        helper, journal=journal, budget={"max_tool_calls": 2, "ledger": ledger}
    ) as app:
        for _ in range(2):
            result = await app.run("go", run_id="r")
            assert (result.status, len(ran), result.usage.tool_calls) == ("stopped", 2, 2)
        result = await app.run(run_id="r", budget={"max_tool_calls": 4})
    assert (result.output, len(ran), result.usage.cost_usd, ledger.spent) == ("ok", 3, 1, 1)


async def test_a_steps_own_model_call_is_restored(journal):
    model = ScriptedProvider("once")

    async def asks(ctx):
        reply = await ctx.chat(
            Request(messages=[Message(role="user", content="?")], provider=model)
        )
        return reply.message.text + ctx.pause()

    assert (await answered(asks, journal)).output == "onceyes"


async def test_instructions_and_a_step_that_never_finished_may_be_changed(journal):
    def broken(ctx):
        raise KeyError

    def ask(ctx: Context):
        return ctx.pause()

    helper = agent(tool_call("ask"), "ok", instructions="Old.", tools=[ask])
    paused = await run(Workflow("flow", helper, broken), journal=journal, run_id="r")
    helper = attrs.evolve(helper, instructions="New.")
    with pytest.raises(KeyError):
        await run(
            Workflow("flow", helper, broken),
            journal=journal,
            run_id="r",
            answers={paused.pending[0].id: 1},
        )
    mended = Workflow("flow", helper, lambda ctx: ctx.output * 2)
    assert (await run(mended, journal=journal, run_id="r")).output == "okok"


def named(name, ran):
    async def step(ctx):
        ran.append(name)

    step.__name__ = name
    return step


@pytest.mark.parametrize(
    ("change", "node"),
    [
        (lambda a, b, new: Workflow("flow", new, b, confirm), "flow/new"),
        (lambda a, b, new: Workflow("flow", b, a, confirm), "flow/b"),
        (lambda a, b, new: Workflow("flow", a, new, b, confirm), "flow/new"),
        (lambda a, b, new: Workflow("flow", a), "flow/b"),
        (lambda a, b, new: Workflow("flow", agent(name="a"), b, confirm), "flow/a"),
        (lambda a, b, new: Workflow("other", new), "other"),
    ],
)
async def test_code_that_no_longer_fits_is_an_error_before_anything_runs(journal, change, node):
    ran = []
    a, b, new = (named(name, ran) for name in ("a", "b", "new"))
    flow, again = Workflow("flow", a, b, confirm), {"journal": journal, "run_id": "r"}
    answers = {(await run(flow, **again)).pending[0].id: "yes"}
    with pytest.raises(MismatchError, match="cannot be resumed") as caught:
        await run(change(a, b, new), plugins=[plugin(thena_error=lambda: "absorbed")], **again)
    assert (caught.value.node, ran) == (node, ["a", "b"])
    assert (await run(flow, answers=answers, **again)).output == "yes"


async def test_an_item_does_not_get_another_items_answer(journal):
    listings = [["a", "b"], ["b", "a"]]

    async def each_file(ctx):
        await ctx.map(Workflow("file", lambda ctx: ctx.prompt, confirm), listings.pop(0))

    with pytest.raises(MismatchError, match="other input"):
        await answered(each_file, journal)


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ({"prompt": "other"}, MismatchError, "another prompt"),
        ({"state": State(memory=["other"])}, MismatchError, "another state"),
        ({"answers": {"typo": 1}}, ConfigError, r"has not asked 'typo'.*confirm\?1"),
        ({"prompt": None, "run_id": "typo", "answers": {"a": 1}}, ConfigError, "has no run"),
        ({"run_id": "a\0"}, ConfigError, "printable"),
    ],
)
async def test_a_wrong_resume_changes_nothing(journal, arguments, error, said):
    paused = await run(confirm, journal=journal, run_id="r")
    with pytest.raises(error, match=said):
        await run(confirm, **{"journal": journal, "run_id": "r", **arguments})
    assert [(each.id, each.status, each.pending) for each in journal.runs()] == [
        ("r", "paused", paused.pending)
    ]
    answers = {paused.pending[0].id: "yes"}
    assert (
        await run(confirm, None, journal=journal, run_id="r", answers=answers, state=paused.state)
    ).output == "yes"


async def test_an_answer_can_be_corrected_until_it_is_acted_on(journal):
    async def strict(ctx):
        return 10 / ctx.pause()

    again = {"journal": journal, "run_id": "r"}
    question = (await run(strict, **again)).pending[0].id
    with contextlib.suppress(ZeroDivisionError):
        await run(strict, answers={question: 0}, **again)
    assert (await run(strict, answers={question: 2}, **again)).output == 5
    assert (await run(strict, answers={question: 2}, **again)).output == 5
    with pytest.raises(ConfigError, match="acted on"):
        await run(strict, answers={question: 5}, **again)


async def test_an_answer_can_be_corrected_after_earlier_children_and_to_another_type(journal):
    async def strict(ctx):
        await ctx.run(lambda _: "draft")
        assert ctx.pause() is True

    again = {"journal": journal, "run_id": "r"}
    question = (await run(strict, **again)).pending[0].id
    with pytest.raises(AssertionError):
        await run(strict, answers={question: 1}, **again)
    assert (await run(strict, answers={question: True}, **again)).status == "done"


async def test_a_step_that_swallows_a_pause_has_not_finished(journal):
    async def gathers(ctx):
        [answer] = await asyncio.gather(ctx.run(confirm), return_exceptions=True)
        return answer == "yes"

    assert (await answered(Workflow("flow", gathers), journal)).output is True


async def test_a_sub_agent_that_goes_on_is_counted_once(journal):
    helper = agent(
        tool_call("confirm", prompt="?"), "ok", tools=[Workflow("confirm", confirm).as_tool(".")]
    )
    result = await run(helper, journal=journal, run_id="r")
    answers = {result.pending[0].id: "yes"}
    again = {"journal": journal, "run_id": "r", "budget": {"max_tool_calls": 1}}
    result = await run(helper, answers=answers, **again)
    assert (result.output, result.usage.tool_calls) == ("ok", 1)


async def test_a_journal_on_an_agent_is_refused(journal):
    with pytest.raises(ConfigError, match="Give it to the app"):
        await run(agent("ok", plugins=[journal]))
