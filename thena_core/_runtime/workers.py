"""Threads for tools that block."""

from __future__ import annotations

import asyncio
import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_IDLE_SECONDS = 10

_Job = tuple[Callable[[], Any], contextvars.Context, "asyncio.Future[Any]"]


class Workers:
    """A pool of daemon threads.

    Python joins a `ThreadPoolExecutor` at exit, so there a tool that a run has given up on
    would keep the process alive after a deadline or Ctrl-C.
    """

    def __init__(self, size: int) -> None:
        self.size = self._free = size
        self._lock = threading.Lock()
        self._backlog: deque[_Job] = deque()
        self._idle: dict[queue.SimpleQueue[_Job | None], threading.Thread] = {}

    async def run(self, function: Callable[[], Any]) -> Any:
        outcome = asyncio.get_running_loop().create_future()
        job = (function, contextvars.copy_context(), outcome)
        with self._lock:
            if self._idle:
                self._idle.popitem()[0].put(job)
            elif self._free:
                threading.Thread(
                    target=self._work, args=([job],), name="thena-tool", daemon=True
                ).start()
                self._free -= 1
            else:
                self._backlog.append(job)
        value, error = await outcome
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        """End the idle threads. A busy one cannot be interrupted, and ends by itself later."""
        with self._lock:
            idle, self._idle = self._idle, {}
            self._free += len(idle)
        for inbox, thread in idle.items():
            inbox.put(None)
            thread.join()

    def _work(self, first: list[_Job]) -> None:
        inbox: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        inbox.put(first.pop())
        while self._do_next(inbox):
            pass

    def _do_next(self, inbox: queue.SimpleQueue[_Job | None]) -> bool:
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            with self._lock:
                retired = self._idle.pop(inbox, None) is not None
                self._free += retired
            return not retired
        if job is None:
            return False
        function, context, outcome = job
        value = error = None
        try:
            value = None if outcome.cancelled() else context.run(function)
        except BaseException as raised:
            error = raised
        with self._lock:
            if self._backlog:
                inbox.put(self._backlog.popleft())
            else:
                self._idle[inbox] = threading.current_thread()
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            outcome.get_loop().call_soon_threadsafe(_deliver, outcome, value, error)
        return True


def _deliver(outcome: asyncio.Future[Any], value: Any, error: BaseException | None) -> None:
    if not outcome.done():
        outcome.set_result((value, error))
