"""What Temporal adds to a run. It runs only when it is named, with `pytest -s`."""

import asyncio
import statistics
import time

import pytest

from thena_core import Agent
from thena_core.testing import ScriptedProvider, tool_call


async def add(a: int) -> int:
    return a + 1


async def timed(run):
    began, cpu = time.perf_counter(), time.process_time()
    assert (await run()).output == "Done."
    return time.perf_counter() - began, time.process_time() - cpu


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("turns", "rounds"), [(2, 100), (50, 20)])
async def test_cost_of_a_run(cluster, turns, rounds):
    script = [tool_call("add", a=number) for number in range(turns)]
    step = Agent("app", provider=lambda ctx: ScriptedProvider(*script, "Done."), tools=[add])
    async with cluster.serving(step) as app:
        ways = {
            "journal": lambda: app.run("Go."),
            "temporal": lambda: cluster.runs.run("app", "Go."),
        }
        taken = {name: [] for name in ways}
        for _ in range(rounds):
            for name, way in ways.items():
                taken[name].append(await timed(way))
    for name, pairs in taken.items():
        wall, cpu = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
        print(f"\n{turns} tool calls, {name}: {wall:.1f} ms, {cpu:.1f} ms of CPU")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("how", ["terminate", "kill"] * 3)
async def test_hand_over(cluster, how):
    workers = {each.pid: each for each in await asyncio.gather(cluster.spawn(), cluster.spawn())}
    run_id = await cluster.runs.start("app", "1")
    await cluster.until(cluster.calls)
    first, began = cluster.calls()[0][0], time.perf_counter()
    getattr(workers[int(first)], how)()
    await cluster.until(lambda: cluster.calls()[-1][0] != first)
    moved = time.perf_counter() - began
    assert (await cluster.runs.result(run_id)).output == "4"
    print(f"\n{how}: goes on after {moved:.2f} s, done after {time.perf_counter() - began:.2f} s")
