"""Workers that die, stall and leave."""

import asyncio
import signal
import time
from collections import Counter

import pytest
from kit import Stall, agent, results

from thena_core import Context
from thena_core.testing import tool_call
from thena_journal import Journal
from thena_temporal import RunError

pytestmark = pytest.mark.servers


async def test_200_runs_finish_when_one_of_two_workers_is_killed(cluster):
    victim, _ = await asyncio.gather(cluster.spawn(), cluster.spawn())
    ids = [f"crowd-{number}" for number in range(200)]
    (hold := cluster.folder / "hold").touch()  # So that no run ends before the kill.
    running = asyncio.gather(
        *[cluster.runs.run("app", str(n), run_id=each, data_ref=each) for n, each in enumerate(ids)]
    )

    def by_victim():
        return [(run, call) for pid, run, call in cluster.calls() if int(pid) == victim.pid]

    await cluster.until(lambda: len(by_victim()) >= 200)
    victim.kill()
    victim.wait()
    hold.unlink()
    assert [each.output for each in await running] == [str(4 * n) for n in range(200)]

    journal = Journal(cluster.database)
    last_of_victim = dict(by_victim())
    assert len(last_of_victim) >= 40
    begun = Counter((run, call) for _, run, call in cluster.calls())
    assert len(begun) == 5 * 200
    for (run, call), times in begun.items():
        if times > 1:  # Only a call that was in flight at the kill.
            assert (times, last_of_victim[run]) == (2, call)
            assert [each.get("end") for each in journal.entries(run)].count(call) == 1


async def test_a_run_whose_workers_keep_dying_fails(cluster):
    worker = await cluster.spawn()
    (cluster.folder / "hold").touch()
    run_id = await cluster.runs_with(max_attempts=1, heartbeat_timeout=1).start("app", "1")
    await cluster.until(cluster.calls)
    worker.kill()
    await cluster.spawn()
    with pytest.raises(RunError, match="WorkerLost: No worker finished the run in 1 attempts"):
        await cluster.runs.result(run_id)


@pytest.mark.parametrize("cancel", [False, True])
async def test_a_frozen_worker_that_wakes_repeats_nothing(cluster, cancel):
    frozen = await cluster.spawn()
    (hold := cluster.folder / "hold").touch()
    run_id = await cluster.runs_with(heartbeat_timeout=1).start("app", "1")
    await cluster.until(lambda: len(cluster.calls()) == 5)
    frozen.send_signal(signal.SIGSTOP)
    await cluster.spawn()
    handle = cluster.client.get_workflow_handle(f"thena:{run_id}")
    while True:
        [attempt] = (await handle.describe()).raw_description.pending_activities
        if attempt.attempt > 1 and attempt.HasField("last_started_time"):
            break
        await asyncio.sleep(0.05)
    frozen.send_signal(signal.SIGCONT)
    await asyncio.sleep(1)  # Some heartbeats, at which it could wrongly give the run up.
    if cancel:
        await cluster.runs.cancel(run_id)
        assert (await cluster.runs.result(run_id)).status == "cancelled"
        await cluster.until(lambda: Journal(cluster.database).run(run_id).status == "cancelled")
    else:
        hold.unlink()
        assert (await cluster.runs.result(run_id)).output == "4"
        assert len(cluster.calls()) == 5


async def test_a_step_that_blocks_the_loop_runs_once(cluster):
    began = []

    async def block(ctx):
        began.append(ctx.run_id)
        time.sleep(8)  # Past the timeout, and past the five seconds that the SDK adds to it.
        await asyncio.sleep(0.5)
        return "Through."

    async with cluster.serving(block):
        result = await cluster.runs_with(max_attempts=1, heartbeat_timeout=2).run("app")
    assert (result.output, len(began)) == ("Through.", 1)


async def test_a_worker_that_leaves_finishes_its_calls_and_hands_the_run_over(cluster):
    began, release = [], asyncio.Event()
    clerk = agent("Filed.", name="clerk")

    async def pay(ctx: Context) -> str:
        began.append("pay")
        await release.wait()
        return await ctx.run(clerk, "File it.")

    step = agent(tool_call("pay"), "Done.", tools=[pay])
    async with cluster.serving(step):
        run_id = await cluster.runs_with(max_attempts=1).start("app", "Go.", with_state=True)
        await cluster.until(lambda: began)
        asyncio.get_running_loop().call_later(0.3, release.set)
    assert len(step.provider.requests) == 1
    async with cluster.serving(step):
        result = await cluster.runs.result(run_id)
    assert (result.output, results(result.state)[0].text, began) == ("Done.", "Filed.", ["pay"])


async def test_a_call_that_outlasts_the_grace_is_cut_and_the_run_goes_on(cluster):
    stall = Stall()
    step = agent(stall.wait, "Done.")
    async with cluster.serving(step, grace=0):
        run_id = await cluster.runs_with(max_attempts=1).start("app", "Go.")
        await stall.reached.wait()
    async with cluster.serving(step):
        assert ((await cluster.runs.result(run_id)).output, stall.cut) == ("Done.", True)


async def test_sigterm_makes_the_command_hand_its_runs_over(cluster):
    first = await cluster.spawn()
    run_id = await cluster.runs_with(max_attempts=1).start("app", "1")
    await cluster.until(cluster.calls)
    first.terminate()
    await cluster.spawn()
    assert (await cluster.runs.result(run_id)).output == "4"
    assert (len(cluster.calls()), first.wait(30)) == (5, 143)
