"""What all requests of an app share: the connections, and one timer for their silence."""

from __future__ import annotations

import asyncio
import contextvars
import math
import socket
from typing import Self

import aiohttp

_TIMER_SLACK = 0.02
_READ_BYTES = 65_536


class _Socket(socket.socket):
    """asyncio reads 256 KB at a time, and for that much glibc maps new pages at every read."""

    __slots__ = ()

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        return socket.socket.recv(self, min(size, _READ_BYTES), flags)


class Pool:
    def __init__(self) -> None:
        # No limit, as a model holds each request for long. No cookies, as tenants share the pool.
        connector = aiohttp.TCPConnector(limit=0, socket_factory=lambda found: _Socket(*found[:3]))
        self.session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar()
        )
        self.loop = asyncio.get_running_loop()
        self.watched: set[Silence] = set()
        self.next_check = math.inf
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.check_at(math.inf)
        await self.session.close()

    def check_at(self, moment: float) -> None:
        if self._timer:
            self._timer.cancel()
        self.next_check = moment
        if moment < math.inf:
            # The slack lets one check serve all the requests that expire close together.
            when, empty = moment + _TIMER_SLACK, contextvars.Context()
            self._timer = self.loop.call_at(when, self._check, context=empty)

    def _check(self) -> None:
        now = self.loop.time()
        for silence in [each for each in self.watched if each.deadline <= now]:
            silence.expire()
        self.check_at(min((each.deadline for each in self.watched), default=math.inf))


class Silence:
    """Like `asyncio.timeout`, but `heard()` starts it again without setting a timer.

    A stream is heard once for each token. aiohttp's own read timeout sets a timer each time,
    and does not run while a request is being sent, which can stall too.
    """

    __slots__ = ("_cancellations", "_pool", "_seconds", "_task", "deadline", "expired")

    def __init__(self, pool: Pool, seconds: float | None) -> None:
        self._pool, self._seconds = pool, seconds or math.inf
        self.expired = False

    def __enter__(self) -> Self:
        pool = self._pool
        task = asyncio.current_task(pool.loop)
        assert task is not None
        self._task, self._cancellations = task, task.cancelling()
        self.deadline = pool.loop.time() + self._seconds
        pool.watched.add(self)
        if self.deadline < pool.next_check:
            pool.check_at(self.deadline)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._pool.watched.discard(self)
        ours_alone = self.expired and self._task.uncancel() <= self._cancellations
        if ours_alone and kind is asyncio.CancelledError:
            raise TimeoutError

    def heard(self) -> None:
        self.deadline = self._pool.loop.time() + self._seconds

    def expire(self) -> None:
        self._pool.watched.discard(self)
        self.expired = True
        self._task.cancel()
