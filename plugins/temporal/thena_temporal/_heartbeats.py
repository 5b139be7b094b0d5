"""Heartbeats, from a thread of their own, so that a step that blocks the loop loses no run."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import AsyncActivityCancelledError, Client
from temporalio.service import RPCError, RPCStatusCode

_BEATS_IN_A_TIMEOUT = 5


@contextmanager
def loop_on_a_thread() -> Iterator[asyncio.AbstractEventLoop]:
    loop, closing = asyncio.new_event_loop(), asyncio.Event()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(closing.wait())

    thread = threading.Thread(target=serve, name="thena-heartbeats", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(closing.set)
        thread.join()


class Heartbeat:
    """Of the current activity. `cut` is called, on another thread, if its work is not wanted."""

    def __init__(self, cut: Callable[[], object]) -> None:
        self._info, self._cut = activity.info(), cut
        self._client: Client = activity.client()
        self._timeout = self._info.heartbeat_timeout or timedelta(seconds=5)
        self.interval = self._timeout.total_seconds() / _BEATS_IN_A_TIMEOUT
        self.is_cancelled = self._timed_out = False

    async def keep_up(self) -> None:
        handle = self._client.get_async_activity_handle(task_token=self._info.task_token)
        while True:
            await asyncio.sleep(self.interval)
            try:
                if not self._timed_out:
                    await handle.heartbeat(rpc_timeout=self._timeout)
                elif not await self._is_still_wanted():
                    self.is_cancelled = True
                    break
            except AsyncActivityCancelledError as error:  # Or an operator paused or reset it.
                self.is_cancelled = bool(error.details and error.details.cancel_requested)
                break
            except RPCError as error:  # While Temporal is away, the run goes on.
                if error.status == RPCStatusCode.NOT_FOUND:
                    if self._timed_out:
                        break
                    self._timed_out = True
        self._cut()

    async def _is_still_wanted(self) -> bool:
        """To cut an attempt that was only late would repeat its calls. Its successor waits."""
        info = self._info
        handle = self._client.get_workflow_handle(
            info.workflow_id or "", run_id=info.workflow_run_id
        )
        described = await handle.describe(rpc_timeout=self._timeout)
        return described.close_time is None and any(
            each.state != PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
            for each in described.raw_description.pending_activities
        )

    async def deliver_if_late(self, outcome: object) -> None:
        """What an attempt returns is dropped once the server or the SDK has given it up."""
        why, info = activity.cancellation_details(), self._info
        if self._timed_out or (why and (why.timed_out or why.not_found)):
            handle = self._client.get_async_activity_handle(
                workflow_id=info.workflow_id or "",
                run_id=info.workflow_run_id,
                activity_id=info.activity_id,
            )
            with suppress(RPCError):  # Then a later attempt reads it from the journal.
                await handle.complete(outcome, rpc_timeout=self._timeout)
