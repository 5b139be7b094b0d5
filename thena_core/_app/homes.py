"""What an app has running and open on each event loop that it is used from."""

from __future__ import annotations

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine
from contextlib import closing
from typing import TYPE_CHECKING, Any

from thena_core._runtime.workers import Workers
from thena_core._types.resources import Resources

if TYPE_CHECKING:
    from thena_core._app.run import Run

_EXIT_SECONDS = 10


class Home:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.resources = Resources()
        self._runs: dict[asyncio.Task[None], Run[Any]] = {}

    def launch(self, run: Run[Any]) -> asyncio.Task[None]:
        task = self.loop.create_task(run._main())
        self._runs[task] = run
        task.add_done_callback(self._retire)
        return task

    def _retire(self, task: asyncio.Task[None]) -> None:
        run = self._runs.pop(task)
        if task.cancelled():  # Before its first step, by a shutdown that cancels every task.
            run._abandon()

    async def close(self) -> None:
        while self._runs:
            for run in self._runs.values():
                run.cancel()
            await asyncio.wait(list(self._runs))
        await self.resources.aclose()


class PrivateHome(Home):
    """On a thread of its own, for `run_sync`."""

    def __init__(self) -> None:
        super().__init__(asyncio.new_event_loop())
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._serve, name="thena-loop", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if self._process == os.getpid():
            self.loop.call_soon_threadsafe(self.loop.stop)
            if threading.current_thread() is not self._thread:
                self._thread.join(_EXIT_SECONDS)

    def _serve(self) -> None:
        # Not `asyncio.run`: its clean-up starts a thread, which Python 3.12 refuses at exit.
        with closing(self.loop):
            self.loop.run_forever()
            self.loop.run_until_complete(self._wind_down())

    async def _wind_down(self) -> None:
        await self.close()
        if strays := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in strays:
                task.cancel()
            await asyncio.wait(strays)
        await self.loop.shutdown_asyncgens()


class Homes:
    def __init__(self, max_threads: int) -> None:
        self._start_afresh(max_threads)
        self._closing: set[asyncio.Task[None]] = set()
        self._inherited: list[object] = []

    def _start_afresh(self, max_threads: int) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._homes: dict[asyncio.AbstractEventLoop, Home] = {}
        self._private: PrivateHome | None = None
        self.workers = Workers(max_threads)

    def _notice_fork(self) -> None:
        if self._process != os.getpid():
            # Threads do not survive a fork, and the sockets are the parent's: touch neither.
            self._inherited += [self._homes, self._private]
            self._start_afresh(self.workers.size)

    def on(self, loop: asyncio.AbstractEventLoop) -> Home:
        home = self._homes.get(loop)
        if home is None:
            self._notice_fork()
            with self._lock:
                self._homes = {at: each for at, each in self._homes.items() if not at.is_closed()}
                home = self._homes.setdefault(loop, Home(loop))
        return home

    def private(self) -> Home:
        self._notice_fork()
        with self._lock:
            if self._private is None:
                self._private = PrivateHome()
                self._homes[self._private.loop] = self._private
                self._stop_private = weakref.finalize(self, self._private.stop)
            return self._private

    async def aclose(self) -> None:
        try:
            if home := self._homes.pop(asyncio.get_running_loop(), None):
                await home.close()
        finally:
            if self._homes:
                await asyncio.to_thread(self.close)
            self.workers.close()

    def close(self) -> None:
        self._notice_fork()
        with self._lock:
            homes, self._homes = self._homes, {}
            stop_private = self._private and self._stop_private
            self._private = None
        try:
            for loop, home in homes.items():
                if not loop.is_closed():
                    self._finish(home.close(), loop)
        finally:
            if stop_private:
                stop_private()
            self.workers.close()

    def _finish(self, work: Coroutine[Any, Any, None], loop: asyncio.AbstractEventLoop) -> None:
        here = asyncio._get_running_loop()
        if loop.is_running() and loop is not here:
            asyncio.run_coroutine_threadsafe(work, loop).result()
        elif here is None:
            loop.run_until_complete(work)
        else:  # Waiting would block the loop that has to do it.
            self._closing.add(task := loop.create_task(work))
            task.add_done_callback(self._closing.discard)
