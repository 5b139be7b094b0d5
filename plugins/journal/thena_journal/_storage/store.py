"""The database for an app's runs: on one thread, with one commit for all that are waiting."""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from thena_journal._errors import JournalError
from thena_journal._record import Entry
from thena_journal._storage.database import Claim, Database, NewRun, encode, entries_in

T = TypeVar("T")

_LONGEST_NAP = 0.5


class _Job(NamedTuple):
    work: Callable[[], Any]
    failed: Callable[[], object]  # Called on the thread, before any later job.
    outcome: asyncio.Future[Any]


class Store:
    def __init__(self, location: Path | str) -> None:
        self._held: set[str] = set()
        self._database = Database(location, self._held)
        self._loop = asyncio.get_running_loop()
        self._batches = queue.SimpleQueue[list[_Job]]()
        self._waiting: list[_Job] = []
        self._busy = self._is_closed = False
        # A daemon, so that it still writes while a script that never closed its app exits.
        self._thread = threading.Thread(target=self._serve, name="thena-journal", daemon=True)

    async def __aenter__(self) -> Self:
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._batches.put([])
        self._thread.join()
        self._is_closed = True
        self._database.close()

    @asynccontextmanager
    async def holding(self, run_id: str, new: NewRun | None) -> AsyncIterator[RunLog]:
        """Waits for as long as a living process has the run."""
        log, nap = RunLog(self, self._database, run_id), 0.01
        try:
            while True:
                if run_id not in self._held:
                    self._held.add(run_id)
                    log.may_hold = True
                    if claim := await self.do(partial(self._database.claim, run_id, new)):
                        break
                    log.may_hold = False
                    self._held.remove(run_id)
                await asyncio.sleep(nap := min(2 * nap, _LONGEST_NAP))
            log.begin(claim)
            yield log
        finally:
            if log.may_hold:
                self._held.remove(run_id)
                if not log.released:  # It was cut short, maybe in the very claim.
                    with suppress(JournalError):
                        await self.do(partial(self._database.release, run_id))

    def do(self, work: Callable[[], T], failed: Callable[[], object] = bool) -> asyncio.Future[T]:
        """Jobs are done in order, and also when their callers stop waiting."""
        outcome = self._loop.create_future()
        self._waiting.append(_Job(work, failed, outcome))
        if not self._busy:
            self._next_batch()
        return outcome

    def _next_batch(self) -> None:
        batch, self._waiting = self._waiting, []
        self._busy = bool(batch)
        if batch and self._is_closed:  # `asyncio.run` ends the store and its runs in any order.
            with closing(self._database):
                self._deliver(batch, self._results_of(batch))
        elif batch:
            self._batches.put(batch)

    def _serve(self) -> None:
        while batch := self._batches.get():
            results = self._results_of(batch)
            with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                self._loop.call_soon_threadsafe(self._deliver, batch, results)

    def _results_of(self, batch: list[_Job]) -> list[Any]:
        try:
            return self._together(batch)
        except Exception:
            return self._one_by_one(batch)

    def _together(self, jobs: list[_Job]) -> list[Any]:
        with self._database.transaction():
            return [job.work() for job in jobs]

    def _one_by_one(self, jobs: list[_Job]) -> list[Any]:
        """One run's fault must not cost the others, and a dropped connection is made anew."""
        results: list[Any] = []
        is_down = False
        for job in jobs:
            was_open = self._database.is_open
            try:
                if is_down:  # Each further try could take a whole connection timeout.
                    raise JournalError(*results[-1].args)
                results += self._together([job])
            except Exception as error:
                job.failed()
                results.append(error)
                is_down = not (was_open or self._database.is_open)
        return results

    def _deliver(self, batch: list[_Job], results: list[Any]) -> None:
        for (_, _, outcome), result in zip(batch, results, strict=True):
            if not outcome.done():
                failed = isinstance(result, Exception)
                outcome.set_exception(result) if failed else outcome.set_result(result)
        self._next_batch()


class RunLog:
    """One run's record, while this process has it."""

    entries: list[Entry]

    def __init__(self, store: Store, database: Database, run_id: str) -> None:
        self._store, self._database, self._run_id = store, database, run_id
        self._unwritten: list[Entry] = []
        self._sent, self._broken = 0, False
        self.may_hold = self.held = self.released = False

    def begin(self, claim: Claim) -> None:
        self.entries = entries_in(claim.bodies)
        self.held, self.released = claim.held, not claim.held
        self._sent = len(claim.bodies) + 1

    def add(self, entry: Entry) -> None:
        self._unwritten.append(entry)

    async def commit(self, **columns: str | None) -> None:
        """With `columns`, the run is also given up."""
        number, body, self._unwritten = self._sent, encode(self._unwritten), []
        self._sent += 1

        def write() -> None:
            # After a row that failed, a later one would leave a hole in the record.
            if self._broken:
                raise JournalError("An earlier write to the journal failed.")
            self._database.append(self._run_id, number, body)
            if columns:
                self._database.release(self._run_id, **columns)

        await self._store.do(write, failed=self._break)
        self.released = self.released or bool(columns)

    def _break(self) -> None:
        self._broken = True
