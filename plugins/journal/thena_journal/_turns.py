"""Lets recorded nodes start and end in the order in which they did, and new work wait for them all.

So branches that share something see it as they did, and a run that has left its record is
found out before it does anything new.
"""

from __future__ import annotations

import asyncio
import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterable

# A node can be late, behind a step that runs again and waits for something, or never come. Counted
# in naps and not in time, so that a busy event loop does not use up the patience.
_NAPS, _NAP_SECONDS = 50, 0.002


class Turns:
    def __init__(self, due: Iterable[int]) -> None:
        self._due = deque(sorted(due))
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()
        self._naps = self._in_line = 0
        self._timer: asyncio.TimerHandle | None = None

    async def wait(self, at: float = math.inf) -> bool:
        """Whether there was anything to wait for."""
        if not (self._due or self._in_line):
            return False
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (at, next(self._tickets), turn))
        self._in_line += 1
        try:
            self._release()
            if turn.done() and self._in_line > 1:  # Those who were let in before go first.
                await asyncio.sleep(0)
            await turn
        finally:
            self._in_line -= 1
        return True

    def _release(self) -> None:
        while self._waiting and (not self._due or self._waiting[0][0] <= self._due[0]):
            at, _, turn = heapq.heappop(self._waiting)
            if self._due and at == self._due[0]:
                self._due.popleft()
            if not turn.done():
                turn.set_result(None)
            self._naps = 0
        if self._waiting and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_NAP_SECONDS, self._nap)

    def _nap(self) -> None:
        self._timer, self._naps = None, self._naps + 1
        while self._naps > _NAPS and self._waiting and self._due:
            if self._due[0] >= self._waiting[0][0]:
                break
            self._due.popleft()
        self._release()
