"""Many runs at once, and many in a row, over real HTTP."""

import asyncio
import gc
import resource
import sys
import threading

import psutil
import pytest

from thena_core import Agent, Context, Thena
from thena_openai import OpenAI

pytestmark = pytest.mark.timeout(1800)


async def shout(text: str, ctx: Context) -> str:
    return f"{text.upper()} {ctx.data}"


def echoing(url, crowd, tool=shout):
    return Agent("echo", provider=OpenAI("m", base_url=f"{url}/crowd/{crowd}"), tools=[tool])


def held():
    return len(asyncio.all_tasks()), threading.active_count(), psutil.Process().num_fds()


async def test_runs_in_flight_each_get_their_own_answer(url, sized):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    crowd = sized(500, 10_000)
    async with Thena(echoing(url, crowd)) as app:
        results = await asyncio.gather(*(app.run(f"run {n}", data=n) for n in range(crowd)))
    assert [result.output for result in results] == [f"RUN {n} {n}" for n in range(crowd)]


async def test_runs_in_a_row_leave_nothing_behind(url, sized):
    def shout(text: str, ctx: Context) -> str:
        return f"{text.upper()} {ctx.data}"

    async def one(n):
        options = {"data": n, "budget": {"max_chat_calls": 2 + n}} if n % 5 == 0 else {"data": n}
        running = app.start(f"run {n}", observe=n % 2 == 0, **options)
        if n % 7 == 0:
            await asyncio.sleep(0)
            running.cancel()
            assert (await running).status == "cancelled"
        else:
            assert (await running).output == f"RUN {n} {n}"

    def footprint():
        gc.collect()
        return sys.getallocatedblocks(), psutil.Process().memory_info().rss

    runs, at_first = sized(1000, 100_000), held()
    async with Thena(echoing(url, 1, shout), log=lambda event: None) as app:
        for n in range(runs // 5):
            await one(n)
        (blocks, memory), when_warm = footprint(), held()
        for n in range(runs // 5, runs):
            await one(n)
        blocks_now, memory_now = footprint()
        assert all(now <= warm + 1 for now, warm in zip(held(), when_warm, strict=True))
    print(f"{runs:,} runs: {blocks_now - blocks:+} blocks, {(memory_now - memory) / 1e6:+.1f} MB")
    assert blocks_now - blocks < runs // 2  # One object kept for each run would be more.
    assert all(now <= first for now, first in zip(held(), at_first, strict=True))
