"""Stops, pauses, cancellation and failures, and the state that each leaves."""

import asyncio
import contextlib
import gc

import pytest
from kit import Stall, add, agent, assert_paired, plugin, results, run

from thena_core import (
    Context,
    NoOutputError,
    ProviderError,
    Thena,
    ThenaError,
    ToolResult,
    Workflow,
    hookimpl,
    loop,
    parallel,
)
from thena_core.testing import ScriptedProvider, tool_call

ABSORB = plugin(thena_error=lambda: "absorbed")


async def test_a_stop_lets_admitted_calls_finish_and_starts_nothing_new():
    stopped = asyncio.Event()

    async def slow():
        await stopped.wait()
        return "finished"

    async def stop(ctx: Context):
        stopped.set()
        with contextlib.suppress(Exception):
            ctx.stop("enough")

    calls = [tool_call("slow"), tool_call("stop"), tool_call("add", a=1, b=1)]
    flow = Workflow(
        "flow", agent("first", name="a"), agent(calls, tools=[slow, stop, add]), agent()
    )
    result = await run(flow, plugins=[ABSORB])
    assert (result.status, result.reason, result.partial) == ("stopped", "enough", "first")
    finished, interrupted, skipped = (message.text for message in results(result.state))
    assert finished == "finished"
    assert "unknown" in interrupted
    assert "was not run" in skipped
    with pytest.raises(NoOutputError, match="enough"):
        _ = result.output


async def test_a_stop_holds_when_it_is_swallowed_or_wrapped():
    async def swallow(ctx):
        with contextlib.suppress(BaseException):
            ctx.stop("swallowed")
        return "fine"

    async def wrap(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.run(lambda ctx: ctx.stop("wrapped")))

    assert (await run(swallow)).reason == "swallowed"
    assert (await run(wrap)).reason == "wrapped"


async def test_a_stop_with_an_error_raises_it_past_every_handler():
    async def stop(ctx: Context):
        ctx.stop("over", error=ThenaError("over the limit"))

    with pytest.raises(ThenaError, match="over the limit") as caught:
        await run(agent(tool_call("stop"), tools=[stop]), plugins=[ABSORB])
    assert caught.value.result.usage.tool_calls == 1


async def test_a_deadline_around_the_root_cuts_a_stalled_request():
    async def deadline(ctx, call_next):
        try:
            async with asyncio.timeout(None if ctx.node.parent else 0.01):
                return await call_next()
        except TimeoutError:
            ctx.stop("time")

    stall = Stall()
    flow = Workflow("flow", agent("first"), parallel(agent(stall.wait, name="b")))
    result = await run(flow, plugins=[plugin(thena_step=deadline)])
    assert (result.status, result.partial, stall.cut) == ("stopped", "first", True)


@pytest.mark.parametrize("how", ["cancel", "signal", "leave", "close"])
async def test_cancelling_cuts_the_request_in_flight(how):
    stall, signal = Stall(), asyncio.Event()
    async with Thena(agent(stall.wait), plugins=[ABSORB]) as app:
        running = app.start("go", signal=signal)
        await stall.reached.wait()
        if how == "leave":
            async with running:
                pass
        elif how == "close":
            await app.aclose()
        else:
            (running.cancel if how == "cancel" else signal.set)()
        assert ((await running).status, stall.cut) == ("cancelled", True)


async def test_a_run_cancelled_before_it_began_calls_nothing_and_still_reports():
    reports, signal, helper = [], asyncio.Event(), agent("never")
    signal.set()
    spy = plugin(thena_report=lambda report: reports.append(report))
    assert (await run(helper, signal=signal, plugins=[spy])).status == "cancelled"
    assert (helper.provider.requests, reports[0].root.status) == ([], "cancelled")


async def test_a_shutdown_that_cancels_every_task_before_the_run_began_does_not_hang():
    async with Thena(agent("never")) as app:
        running = app.start("go")
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        assert (await running).status == "cancelled"


async def test_task_cancellation_propagates_after_the_run_has_wound_down():
    stall, reports = Stall(), []

    async def report(report):
        await asyncio.sleep(0)
        reports.append(report.root.status)

    async with Thena(agent(stall.wait), plugins=[plugin(thena_report=report)]) as app:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(app.run("go"), 0.01)
        assert (stall.cut, reports) == (True, ["cancelled"])


async def test_cancellation_at_every_await_leaves_a_state_a_report_and_no_task():
    async def pause_then(request):
        await asyncio.sleep(0)
        if request.tools and request.messages[-1].role != "tool":
            return [tool_call(tool.name, prompt="x") for tool in request.tools] * 2
        return "answer"

    async def nap(prompt: str):
        await asyncio.sleep(0)

    inner = agent(name="inner", tools=[nap])
    outer = agent(name="outer", tools=[nap, inner.as_tool("Helps.")])

    async def fan(ctx):
        return await ctx.map(inner, ["a", "b", "c"], limit=2)

    flow = Workflow("flow", parallel(outer, fan), loop(inner, until=lambda ctx: True))
    reports, statuses = [], []
    async with Thena(
        flow, plugins=[plugin(thena_report=lambda report: reports.append(report))]
    ) as app:
        while "done" not in statuses:
            running = app.start("go", provider=ScriptedProvider(*[pause_then] * 100))
            for _ in statuses:
                await asyncio.sleep(0)
            running.cancel()
            result = await running
            statuses.append(result.status)
            assert_paired(result.state.history)
            events = reports[-1].events
            assert reports[-1].root.status == result.status
            assert sum(e.phase == "start" for e in events) == sum(e.phase == "end" for e in events)
            await asyncio.sleep(0)
            assert asyncio.all_tasks() == {asyncio.current_task()}
    assert len(reports) == len(statuses) > 20


async def test_a_failure_carries_the_partial_result():
    with pytest.raises(ProviderError) as caught:
        await run(Workflow("flow", agent("first", name="a"), agent(ProviderError("down"))))
    result = caught.value.result
    assert (result.status, result.partial, result.usage.chat_calls) == ("failed", "first", 2)


async def test_a_failure_that_nobody_awaits_is_logged(caplog):
    async with Thena(agent(ProviderError("down"))) as app:
        async for _ in app.start("go").events():
            pass
    await asyncio.sleep(0)
    gc.collect()
    assert "failed with ProviderError, and was never awaited" in caplog.text


class Replay:
    """The least that a journal does, to show that the hooks and node ids allow one."""

    order = -100

    def __init__(self):
        self.done = {}

    async def _once(self, ctx, call_next, subject):
        key = ctx.run_id, ctx.node.id
        if key not in self.done:
            self.done[key] = await call_next(subject)
        return self.done[key]

    @hookimpl
    async def thena_chat(self, ctx, request, call_next):
        return await self._once(ctx, call_next, request)

    @hookimpl
    async def thena_tool_call(self, ctx, call, call_next):
        return await self._once(ctx, call_next, call)


async def approve(ctx, call, call_next):
    if call.name == "refund" and not ctx.pause("Refund?"):
        return ToolResult(content="Refused.", is_error=True)
    return await call_next(call)


async def test_each_answer_reaches_its_own_call_and_the_plain_tool_runs_once():
    ran = []

    async def look():
        await asyncio.sleep(0)
        ran.append("look")

    async def refund(amount: int):
        ran.append(amount)

    calls = [tool_call("refund", amount="5"), tool_call("look"), tool_call("refund", amount=9)]
    plugins = [Replay(), plugin(thena_tool_call=approve), ABSORB]
    async with Thena(agent(calls, "done", tools=[look, refund]), plugins=plugins) as app:
        paused = await app.run("go")
        five, nine = paused.pending
        assert (paused.status, ran) == ("paused", ["look"])
        assert (five.tool, five.arguments, five.info) == ("refund", {"amount": 5}, "Refund?")
        assert_paired(paused.state.history)
        resumed = await app.run("go", run_id=paused.run_id, answers={five.id: False, nine.id: True})
    assert (resumed.output, resumed.pending, ran) == ("done", (), ["look", 9])


async def test_an_answer_does_not_fit_a_call_with_other_arguments():
    async def refund(amount: int):
        raise AssertionError

    script = [tool_call("refund", amount=5), tool_call("refund", amount=5000)]
    async with Thena(
        agent(*script, tools=[refund]), plugins=[plugin(thena_tool_call=approve)]
    ) as app:
        paused = await app.run("go")
        again = await app.run("go", run_id=paused.run_id, answers={paused.pending[0].id: True})
    assert (again.status, again.usage.tool_calls) == ("paused", 0)


async def test_a_paused_step_lets_its_siblings_finish_and_can_ask_twice():
    async def ask(ctx):
        return [ctx.pause("one"), ctx.pause("two")]

    sibling = Workflow("sibling", agent(*"aaa", name="a"), agent(*"bbb", name="b"))
    answers = {}
    async with Thena(parallel(ask, sibling)) as app:
        while (result := await app.run("go", answers=answers)).status == "paused":
            assert result.state.history[-1].text == "b"
            answers[result.pending[0].id] = result.pending[0].info.upper()
    assert result.output == [["ONE", "TWO"], "b"]


@pytest.mark.parametrize("nested", [False, True])
async def test_the_state_of_a_run_in_flight_has_the_calls_under_way(nested):
    stall = Stall()

    async def refund():
        await stall.wait()

    step = agent([tool_call("add", a=1, b=2), tool_call("refund")], tools=[add, refund])
    step = Workflow("flow", parallel(agent("Hi.", name="other"), step)) if nested else step
    async with Thena(step) as app:
        running = app.start("go")
        await stall.reached.wait()
        meanwhile = running.state
        running.cancel()
        assert meanwhile == (await running).state == running.state
    assert [result.text[:25] for result in results(meanwhile)] == ["3", "This call was interrupted"]
