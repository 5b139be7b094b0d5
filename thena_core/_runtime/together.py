"""Runs several things at once, so that none outlives the call."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from thena_core._errors import is_halt


async def together(
    jobs: Sequence[Callable[[], Awaitable[Any]]], limit: int | None = None
) -> list[Any]:
    """The jobs' results, in order.

    A failure cancels the others and is raised as it is. A stop or a pause lets them finish.
    `TaskGroup` does neither, and on 3.11 can swallow a cancellation that meets a failure.
    """
    results: list[Any] = [None] * len(jobs)
    waiting = iter(enumerate(jobs))
    running: set[asyncio.Task[None]] = set()
    halts: list[BaseException] = []
    failures: list[BaseException] = []
    settled = asyncio.Event()

    async def attend(index: int, job: Callable[[], Awaitable[Any]]) -> None:
        try:
            results[index] = await job()
        except BaseException as error:
            if is_halt(error):
                halts.append(error)
            else:
                fail(error)

    def fail(error: BaseException) -> None:
        failures.append(error)
        if len(failures) == 1:
            for task in running:
                task.cancel()

    def start_next(ended: asyncio.Task[None] | None = None) -> None:
        if ended:
            running.remove(ended)
            if ended.cancelled():
                fail(asyncio.CancelledError())
        if not failures and (item := next(waiting, None)):
            running.add(task := asyncio.create_task(attend(*item)))
            task.add_done_callback(start_next)
        elif not running:
            settled.set()

    for _ in range(min(limit or len(jobs), len(jobs))):
        start_next()
    cancelled = None
    while running:
        try:
            await settled.wait()
        except asyncio.CancelledError as error:
            fail(cancelled := error)
    if cancelled or failures or halts:
        raise cancelled or (failures or halts)[0]
    return results
