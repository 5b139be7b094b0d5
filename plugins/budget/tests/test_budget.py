import asyncio
import contextlib
import math
import threading
import time
from decimal import Decimal

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import Stall, add, agent, assert_paired, plugin, reply, results, run

from thena_budget import Budget, BudgetExceededError
from thena_core import Agent, ConfigError, Context, Price, Thena, Usage, Workflow, loop, parallel
from thena_core.testing import ScriptedProvider, tool_call

ADD = tool_call("add", a=1, b=1)
TEN_CENTS = {
    "usage": Usage(input_tokens=60, output_tokens=40),
    "price": Price(input=1000, output=1000),
}


def paid(*replies, name="paid", **options):
    return Agent(name, provider=ScriptedProvider(*replies, **TEN_CENTS), **options)


def forever(step):
    return loop(step, until=lambda ctx: False, max_iterations=10**9)


@pytest.mark.parametrize(
    ("limit", "value"), [("max_chat_calls", 10), ("max_tokens", 1000), ("max_cost_usd", 1.0)]
)
async def test_the_rest_is_skipped_and_the_output_so_far_is_kept(limit, value):
    told = []
    budget = {limit: value, "on_exceeded": lambda *arguments: told.append(arguments)}
    result = await run(forever(paid(*map(str, range(20)))), budget=budget)
    assert (result.status, result.partial, result.usage.chat_calls) == ("stopped", "9", 10)
    assert limit in result.reason
    assert told == [(limit, value, result.usage)]


async def test_a_run_that_needs_exactly_its_budget_finishes():
    exact = Budget(
        max_chat_calls=2, max_tool_calls=2, max_tokens=200, max_cost_usd=0.2, mode="raise"
    )
    assert (await run(paid([ADD, ADD], "ok", tools=[add]), plugins=[exact])).output == "ok"


async def test_calls_within_the_limit_run_and_the_others_say_that_they_did_not():
    result = await run(agent([ADD] * 3, tools=[add]), budget={"max_tool_calls": 2})
    assert [message.is_error for message in results(result.state)] == [False, False, True]
    assert (result.status, result.usage.chat_calls) == ("stopped", 1)
    assert_paired(result.state.history)


async def test_no_tool_runs_once_the_tokens_are_gone():
    result = await run(paid(ADD, tools=[add]), budget={"max_tokens": 50})
    assert (result.status, result.usage.tool_calls) == ("stopped", 0)


@settings(max_examples=40)
@given(st.sampled_from(["chat", "tool"]), st.integers(0, 30), st.randoms(use_true_random=False))
def test_call_limits_are_exact_under_parallel_map_and_sub_agents(kind, limit, random):
    made = {"chat": 0, "tool": 0}

    async def dawdle():
        for _ in range(random.randrange(4)):
            await asyncio.sleep(0)

    async def model(request):
        made["chat"] += 1
        await dawdle()
        if request.messages[-1].role == "tool":
            return "done"
        return [tool_call(tool.name, prompt="x") for tool in request.tools] * 2

    async def work(prompt: str):
        await dawdle()

    async def count(call, call_next):
        made["tool"] += 1
        return await call_next(call)

    async def delay(request, call_next):
        await dawdle()
        return await call_next(request)

    inner = agent(name="inner", tools=[work])
    outer = agent(name="outer", tools=[work, inner.as_tool("Helps.")])

    async def fan(ctx):
        return await ctx.map(outer, ["a", "b", "c", "d", "e"], limit=3)

    told = []
    budget = Budget(**{f"max_{kind}_calls": limit}, on_exceeded=lambda *_: told.append(1))
    plugins = [budget, plugin(101, thena_tool_call=count), plugin(thena_chat=delay)]
    provider = ScriptedProvider(*[model] * 200)
    result = asyncio.run(run(parallel(outer, fan), plugins=plugins, provider=provider))
    assert (result.status, made[kind], told) == ("stopped", limit, [1])


async def test_tokens_pass_their_limit_only_by_the_calls_in_flight():
    async def slow(request):
        await asyncio.sleep(0)
        return "x"

    worker = paid(*[slow] * 50)

    async def fan(ctx):
        return await ctx.map(worker, range(50), limit=3)

    assert 3 <= (await run(fan, budget={"max_tokens": 250})).usage.chat_calls <= 5


async def test_raise_gets_past_error_hooks_tools_and_steps():
    async def delegate(ctx: Context):
        with contextlib.suppress(Exception):
            return await ctx.run(agent("never", name="inner"), "x")

    helper = agent(
        tool_call("delegate"), tools=[delegate], plugins=[plugin(thena_error=lambda: "x")]
    )
    with pytest.raises(BudgetExceededError, match="max_chat_calls=2") as caught:
        await run(
            Workflow("flow", agent("first", name="a"), helper),
            budget={"max_chat_calls": 2, "mode": "raise"},
        )
    error = caught.value
    assert (error.limit, error.value, error.result.partial) == ("max_chat_calls", 2, "first")


async def test_the_time_limit_cuts_a_stalled_request_and_a_blocking_tool():
    stall, release, told = Stall(), threading.Event(), []

    def block():
        release.wait()

    async def on_exceeded(limit, value, usage):
        await asyncio.sleep(0)
        told.append(limit)

    stuck = parallel(agent(stall.wait, name="a"), agent(tool_call("block"), tools=[block]))
    budget = Budget(max_seconds=0.5, on_exceeded=on_exceeded)
    result = await run(Workflow("flow", agent("first", name="b"), stuck), plugins=[budget])
    release.set()
    assert (result.status, result.partial, stall.cut, told) == (
        "stopped",
        "first",
        True,
        ["max_seconds"],
    )
    assert "unknown" in results(result.state)[0].text


async def test_the_time_limit_holds_for_a_run_that_never_waits_or_swallows_the_cut():
    async def swallow(ctx):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    for step in (forever(lambda ctx: time.sleep(0.001)), swallow):
        assert "max_seconds" in (await run(step, budget={"max_seconds": 0.02})).reason


async def test_a_steps_own_timeout_and_a_cancellation_are_not_taken_for_the_limit():
    async def own(ctx):
        raise TimeoutError("mine")

    with pytest.raises(TimeoutError, match="mine"):
        await run(own, budget={"max_seconds": 60})
    stall = Stall()
    async with Thena(stall.wait, budget={"max_seconds": 60}) as app:
        running = app.start()
        await stall.reached.wait()
        running.cancel()
        assert (await running).status == "cancelled"


@pytest.mark.parametrize(
    ("limit", "usage", "fix"),
    [
        ("max_cost_usd", Usage(input_tokens=1, output_tokens=1), "price=Price"),
        ("max_tokens", Usage(), "no usage"),
    ],
)
async def test_a_ceiling_that_cannot_be_measured_is_an_error(limit, usage, fix):
    helper = agent(reply("a", usage=usage), "b")

    async def stubborn(ctx):
        for _ in range(2):
            with contextlib.suppress(Exception):
                await ctx.run(helper)

    with pytest.raises(ConfigError, match=fix):
        await run(stubborn, budget={limit: 1000})
    assert len(helper.provider.requests) == 1


async def test_cached_answers_are_free_and_what_a_tool_charges_is_not():
    cache = plugin(thena_chat=lambda: reply("cached"))
    free = await run(agent(), plugins=[cache], budget={"max_chat_calls": 0, "max_cost_usd": 0})
    assert free.output == "cached"

    def search(ctx: Context):
        ctx.charge(Usage(cost_usd=5))

    result = await run(paid(tool_call("search"), tools=[search]), budget={"max_cost_usd": 1})
    assert "max_cost_usd" in result.reason


async def test_each_run_has_its_own_count_and_may_change_the_apps_budget():
    async with Thena(
        forever(agent(*"x" * 99)), budget={"max_chat_calls": 2, "max_seconds": 60}
    ) as app:
        done = await asyncio.gather(
            app.run("a"), app.run("b"), app.run("c", budget={"max_chat_calls": 5})
        )
    assert [result.usage.chat_calls for result in done] == [2, 2, 5]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"max_tokens": -1}, "0 or more"),
        ({"max_chat_calls": 1.5}, "whole number"),
        ({"max_cost_usd": math.nan}, "0 or more"),
        ({"max_seconds": True}, "0 or more"),
        ({"mode": "throw"}, '"stop" or "raise"'),
        ({"ledger": {}}, "async remaining"),
    ],
)
def test_wrong_settings_are_refused(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Budget(**settings)


async def test_a_budget_on_an_agent_is_refused_rather_than_half_kept():
    with pytest.raises(ConfigError, match="app or the run"):
        await run(agent("x", plugins=[Budget(max_chat_calls=1)]))


@attrs.define
class Month:
    left: dict
    total: Usage = Usage()
    writing: asyncio.Event = attrs.Factory(asyncio.Event)

    async def remaining(self, ctx):
        await asyncio.sleep(0)
        return self.left[ctx.data]

    async def charge(self, ctx, usage):
        self.writing.set()
        await asyncio.sleep(0.01)
        self.total += usage
        if isinstance(self.left[ctx.data], Decimal):
            self.left[ctx.data] -= Decimal(f"{usage.cost_usd:.6f}")


async def test_a_ledger_holds_across_runs_for_each_customer():
    month = Month({"acme": Decimal("0.3"), "other": math.inf})
    async with Thena(paid(*[ADD, "ok"] * 4, tools=[add]), budget={"ledger": month}) as app:
        done = [
            await app.run("go", data=customer) for customer in ("acme", "acme", "acme", "other")
        ]
    assert [result.status for result in done] == ["done", "stopped", "stopped", "done"]
    assert [result.usage.chat_calls for result in done] == [2, 1, 0, 1]
    assert "ledger" in done[1].reason
    assert (month.total.chat_calls, month.total.tool_calls, month.total.input_tokens) == (4, 2, 240)


async def test_a_cancelled_run_is_still_charged():
    month = Month({None: 1.0})
    async with Thena(paid("ok"), budget={"ledger": month}) as app:
        running = app.start("go")
        await month.writing.wait()
        running.cancel()
        assert (await running).status == "cancelled"
    assert month.total.cost_usd == pytest.approx(0.1)


@pytest.mark.parametrize("by_time", [False, True])
async def test_a_cut_call_is_charged_by_estimate(by_time):
    stall, month = Stall(), Month({None: 1.0})

    async def answer_and_stall(request):
        request.on_text("é" * 60)
        await stall.wait()

    budget = {"ledger": month, "max_seconds": 0.5 if by_time else None}
    # The price is that of the provider which a hook has chosen, by name.
    switch = plugin(
        thena_chat=lambda request, call_next: call_next(attrs.evolve(request, provider="a:b")),
        thena_provider=lambda: ScriptedProvider(answer_and_stall, **TEN_CENTS),
    )
    async with Thena(agent(), plugins=[switch], budget=budget) as app:
        running = app.start("word" * 70)
        assert await anext(running.text()) == "é" * 60
        if not by_time:
            running.cancel()
        assert (await running).usage.cost_usd == 0
    total = month.total
    assert (total.chat_calls, total.input_tokens, total.output_tokens) == (1, 70, 30)
    assert total.cost_usd == pytest.approx(0.1)


async def test_a_ledger_of_tokens_needs_no_price_and_one_of_dollars_does():
    def unpriced():
        return agent(reply("ok", usage=TEN_CENTS["usage"]))

    assert (
        await run(unpriced(), budget={"ledger": Month({None: {"max_tokens": 5}})})
    ).output == "ok"
    assert (
        await run(unpriced(), budget={"ledger": Month({None: {"max_tokens": 0}})})
    ).status == "stopped"
    with pytest.raises(ConfigError, match="no price"):
        await run(unpriced(), budget={"ledger": Month({None: 5.0})})


@pytest.mark.parametrize(
    ("left", "error"), [({}, KeyError), ({None: None}, ConfigError), ({None: {}}, ConfigError)]
)
async def test_a_ledger_that_cannot_answer_lets_no_call_through(left, error):
    helper = paid("ok")
    with pytest.raises(error):
        await run(helper, budget={"ledger": Month(left)})
    assert not helper.provider.requests
