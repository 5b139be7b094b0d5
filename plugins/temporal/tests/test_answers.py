import asyncio

import pytest
from kit import agent

from thena_core import ConfigError, Context, FatalToolError, Workflow, parallel
from thena_core.testing import tool_call
from thena_temporal import RunError

pytestmark = pytest.mark.servers


async def count(ctx):
    return int(ctx.pause("How many?"))


async def test_answers_may_come_singly_twice_and_while_the_run_goes_on(cluster):
    paid, release = [], asyncio.Event()

    async def pay(amount: int, ctx: Context) -> str:
        paid.append((amount, ctx.pause(f"Pay {amount}?")))
        await release.wait()
        return "Paid."

    calls = [tool_call("pay", amount=amount) for amount in (1, 2, 3)]
    runs = cluster.runs
    async with cluster.serving(agent(calls, "Done.", tools=[pay])):
        paused = await runs.run("app", "Pay.")
        run_id, (one, two, three) = paused.run_id, paused.pending
        assert (one.tool, one.arguments, one.info) == ("pay", {"amount": 1}, "Pay 1?")
        with pytest.raises(ConfigError, match="not waiting for 'typo'") as raised:
            await runs.answer(run_id, {one.id: "lost", "typo": True})
        assert three.id in str(raised.value)
        assert await runs.result(run_id) == paused

        await asyncio.gather(*[runs.answer(run_id, {one.id: "a"}) for _ in range(3)])
        await cluster.until(lambda: paid)
        await runs.answer(run_id, {one.id: "a", two.id: "b"})
        with pytest.raises(ConfigError, match="another answer"):
            await runs.answer(run_id, {two.id: "changed"})
        release.set()
        assert (await runs.result(run_id)).pending == (three,)

        await runs.answer(run_id, {three.id: None})
        assert (await runs.result(run_id)).output == "Done."
        await runs.answer(run_id, {one.id: "a"})
        with pytest.raises(ConfigError, match="is done"):
            await runs.answer(run_id, {one.id: "changed"})
    assert paid == [(1, "a"), (2, "b"), (3, None)]


async def test_many_answers_at_once_all_arrive(cluster):
    async def everyone(ctx):
        return await ctx.map(count, range(30))

    async with cluster.serving(everyone):
        paused = await cluster.runs.run("app")
        answers = [{each.id: number} for number, each in enumerate(paused.pending)]
        await asyncio.gather(*[cluster.runs.answer(paused.run_id, each) for each in answers])
        assert (await cluster.runs.result(paused.run_id)).output == list(range(30))


async def test_a_malformed_answer_is_asked_for_again(cluster):
    drafter = agent("Draft.")

    async def order(ctx):
        await ctx.run(drafter, "Write.")
        return int(ctx.pause("How many?"))

    runs = cluster.runs
    async with cluster.serving(parallel(count, order)):
        paused = await runs.run("app")
        run_id, ids = paused.run_id, {each.id for each in paused.pending}
        [bad] = [each for each in ids if "order" in each]
        for _ in range(2):
            await runs.answer(run_id, dict.fromkeys(ids, 1) | {bad: "many"})
            again = await runs.result(run_id)
            assert [each.id for each in again.pending] == [bad]
            assert "was rejected. ValueError: invalid literal" in again.reason
        await runs.answer(run_id, {bad: 3})
        assert (await runs.result(run_id)).output == [1, 3]


async def test_a_failure_after_an_answer_is_not_blamed_on_it(cluster):
    async def divide(ctx):
        return 1 / ctx.output

    async with cluster.serving(Workflow("both", count, divide)):
        paused = await cluster.runs.run("app")
        await cluster.runs.answer(paused.run_id, {paused.pending[0].id: 0})
        with pytest.raises(RunError, match="ZeroDivisionError"):
            await cluster.runs.result(paused.run_id)


async def test_a_tool_that_has_acted_is_not_asked_again(cluster):
    def pay(ctx: Context) -> str:
        raise FatalToolError(f"Paid {ctx.pause('How much?')}, and the bank went away.")

    async with cluster.serving(agent(tool_call("pay"), tools=[pay])):
        paused = await cluster.runs.run("app", "Pay.")
        await cluster.runs.answer(paused.run_id, {paused.pending[0].id: 5})
        with pytest.raises(FatalToolError, match="Paid 5"):
            await cluster.runs.result(paused.run_id)


async def test_a_cancel_ends_a_paused_run(cluster):
    async with cluster.serving(Workflow("both", agent("Hi."), count)):
        paused = await cluster.runs.run("app", "Go.")
        await cluster.runs.cancel(paused.run_id)
        result = await cluster.runs.result(paused.run_id)
        with pytest.raises(ConfigError, match="is cancelled"):
            await cluster.runs.answer(paused.run_id, {paused.pending[0].id: 1})
    assert (result.status, result.pending, result.usage.chat_calls) == ("cancelled", (), 1)


async def test_a_history_does_not_grow_with_the_pauses(cluster):
    async def interview(ctx):
        return sum(ctx.pause(number) for number in range(8))

    async with cluster.serving(interview):
        result = await cluster.runs.run("app")
        while result.pending:
            await cluster.runs.answer(result.run_id, {result.pending[0].id: result.pending[0].info})
            result = await cluster.runs.result(result.run_id)
    assert result.output == sum(range(8))
    assert max(len(each.events) for each in await cluster.histories(result.run_id)) < 25
