import asyncio
import dataclasses

import pytest
from kit import Stall, add, agent, assert_paired, plugin, results, run, said

from thena_core import (
    ConfigError,
    Context,
    FatalToolError,
    LimitError,
    ProviderError,
    Thena,
    Workflow,
    loop,
    parallel,
)
from thena_core.testing import tool_call


async def test_an_agent_reads_other_steps_as_labelled_input_without_their_tool_traffic():
    async def count(ctx):
        return {"length": len(ctx.output)}

    writer = agent(tool_call("add", a=1, b=1), "draft", tools=[add], name="writer")
    reader = agent("fine", name="reader")
    assert (await run(Workflow("flow", writer, count, reader))).output == "fine"
    assert said(reader.provider.requests[0]) == [
        ("user", "go"),
        ("user", "[Output of writer]\ndraft"),
        ("user", '[Output of count]\n{"length": 5}'),
    ]


async def test_a_step_may_return_an_object_that_has_no_json_form():
    thing = object()

    async def make(ctx):
        return thing

    result = await run(make)
    assert (result.output, result.state.history[-1].text) == (thing, "<object>")


async def test_a_loop_repeats_until_and_no_request_ends_on_an_assistant_message():
    writer = agent("one", "two")
    result = await run(loop(writer, until=lambda ctx: ctx.output == "two"))
    assert result.output == "two"
    assert said(writer.provider.requests[1]) == [
        ("user", "go"),
        ("assistant", "one"),
        ("user", "Continue."),
    ]


async def test_a_loop_that_runs_out_fails_unless_it_is_told_what_to_do():
    async def never(ctx):
        return False

    def rounds(**options):
        return loop(agent("one", "two"), until=never, max_iterations=2, **options)

    with pytest.raises(LimitError, match="max_iterations=2") as caught:
        await run(rounds())
    assert caught.value.result.partial == "two"
    assert (await run(rounds(on_exhausted=lambda ctx: ctx.output + "!"))).output == "two!"
    assert (await run(rounds(on_exhausted=lambda ctx: None))).output == "two"


async def test_shared_is_made_afresh_for_each_run_and_reaches_tools():
    @dataclasses.dataclass
    class Notes:
        seen: list = dataclasses.field(default_factory=list)

    def look(ctx: Context):
        ctx.shared.seen.append(ctx.data)

    async def tell(ctx):
        return ctx.shared.seen

    looker = agent(*[tool_call("look"), "ok"] * 2, tools=[look])
    async with Thena(Workflow("flow", Workflow("inner", looker), tell, shared=Notes)) as app:
        assert [(await app.run("go", data=data)).output for data in "ab"] == [["a"], ["b"]]


async def test_parallel_branches_start_from_one_snapshot_and_merge_in_written_order():
    fast_done = asyncio.Event()

    async def slow(ctx):
        await fast_done.wait()
        ctx.state.memory.append("slow")
        ctx.state.tasks.remove("a")
        return [message.text for message in ctx.state.history]

    async def fast(ctx):
        ctx.state.memory.append("fast")
        ctx.state.tasks.remove("b")
        fast_done.set()
        return "fast"

    result = await run(parallel(slow, fast), state={"tasks": ["a", "b", "c"]})
    assert result.output == [["go"], "fast"]
    assert [message.author for message in result.state.history] == [None, "slow", "fast"]
    assert (result.state.memory, result.state.tasks) == (["slow", "fast"], ["c"])


async def test_a_failing_branch_cancels_and_awaits_the_others_and_is_raised_as_it_is():
    stall, mine = Stall(), KeyError("mine")

    async def fail(ctx):
        await stall.reached.wait()
        raise mine

    async with Thena(parallel(agent("kept"), stall.wait, fail)) as app:
        running = app.start("go")
        with pytest.raises(KeyError) as caught:
            await running
        assert caught.value is mine
        assert stall.cut
        assert running.state.history[-1].text == "kept"


async def test_routing_is_an_if():
    billing = agent("refunded", "again", name="billing")

    async def route(ctx):
        return await ctx.run(billing if "refund" in ctx.prompt else agent())

    first = await run(route, "refund me")
    await run(route, "refund more", state=first.state)
    assert said(billing.provider.requests[1]) == [
        ("user", "refund me"),
        ("assistant", "refunded"),
        ("user", "refund more"),
    ]


async def test_children_gathered_by_hand_do_not_see_each_other():
    async def repeat(request):
        await asyncio.sleep(0)
        return "+".join(message.text for message in request.messages)

    echo = agent(repeat, repeat)

    async def both(ctx):
        return await asyncio.gather(ctx.run(echo, "a"), ctx.run(echo, "b"))

    assert (await run(both)).output == ["go+a", "go+b"]


async def test_map_gives_each_prompt_its_own_history_keeps_order_and_holds_the_limit():
    active = peak = 0

    async def item(ctx):
        nonlocal active, peak
        active += 1
        peak = max(peak, active)
        for _ in range(10 - ctx.prompt):
            await asyncio.sleep(0)
        active -= 1
        return [message.text for message in ctx.state.history]

    async def fan(ctx):
        assert await ctx.map(item, []) == []
        return await ctx.map(item, range(10), limit=3)

    result = await run(fan)
    assert result.output == [[str(number)] for number in range(10)]
    assert peak == 3
    assert len(result.state.history) == 2


async def test_map_can_return_failures_but_never_a_fatal_one():
    async def item(ctx):
        if ctx.prompt == "fatal":
            raise FatalToolError("end")
        return 1 / int(ctx.prompt)

    async def fan(ctx):
        return await ctx.map(item, ctx.data, return_exceptions=True)

    one, failed = (await run(fan, data=["1", "0"])).output
    assert (one, type(failed)) == (1, ZeroDivisionError)
    with pytest.raises(FatalToolError):
        await run(fan, data=["fatal"])
    with pytest.raises(ConfigError, match="list of prompts"):
        await run(fan, data="one prompt")


async def test_a_sub_agent_has_its_own_history_and_shares_the_usage():
    expert = agent(tool_call("add", a=1, b=1), "two", tools=[add], name="expert")
    lead = agent(tool_call("expert", prompt="1+1"), "done", tools=[expert.as_tool("Sums.")])
    result = await run(lead)
    assert said(expert.provider.requests[0]) == [("user", "1+1")]
    assert [message.text for message in result.state.history] == ["go", "", "two", "done"]
    assert (result.usage.chat_calls, result.usage.tool_calls) == (4, 2)
    assert_paired(result.state.history)


async def test_a_failed_sub_agent_is_an_error_result_but_a_broken_hook_fails_the_run():
    def lead(*replies, **options):
        expert = agent(*replies, name="expert", **options)
        return agent(tool_call("expert", prompt="x"), "done", tools=[expert.as_tool("Helps.")])

    assert results((await run(lead(ProviderError("down")))).state)[0].is_error
    for hook in ("thena_prompt", "thena_chat", "thena_error"):
        with pytest.raises(ZeroDivisionError):
            await run(lead(ProviderError("down"), plugins=[plugin(**{hook: lambda: 1 / 0})]))


async def test_endless_recursion_is_refused():
    async def again(ctx):
        return await ctx.run(again)

    with pytest.raises(LimitError, match="100 steps deep"):
        await run(again)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Workflow(agent(), agent()), "is a name"),
        (lambda: Workflow("flow"), "at least one step"),
        (lambda: parallel([agent()]), r"\*steps"),
        (lambda: Workflow("flow", agent(), shared={}), "takes a class"),
        (lambda: loop(agent(), until=True), "function of the context"),
    ],
)
def test_mistakes_are_errors_at_once(make, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make()
