"""The journal."""

from __future__ import annotations

import datetime
import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs

from thena_core import ConfigError, Context, NextStep, Pending, convert
from thena_journal._hooks import Running, SessionHooks
from thena_journal._record import Entry, check_run_id
from thena_journal._storage.locations import location_of, shown

if TYPE_CHECKING:
    from thena_journal._storage.database import Database


@attrs.frozen(kw_only=True)
class RunInfo:
    """`status` is a result's, or `"running"`, or `"interrupted"` if the run's process died."""

    id: str
    name: str
    status: str
    updated: datetime.datetime
    pending: tuple[Pending, ...]
    source: str | None


@attrs.frozen(eq=False, repr=False)
class Journal(SessionHooks):
    """Records each run, so that running with a known `run_id` resumes it.

    `database` is the path of an SQLite file, or a PostgreSQL URL. The methods block.
    """

    # Outermost, so that restored work passes no other plugin.
    order: ClassVar[int] = -100

    database: Path | str = attrs.field(default=".thena/journal.db", converter=location_of)

    @classmethod
    def from_option(cls, value: str | os.PathLike[str]) -> Self:
        return cls(value)

    def __repr__(self) -> str:
        return f"Journal({shown(self.database)!r})"

    async def whole_run(self, ctx: Context, running: Running, call_next: NextStep) -> Any:
        from thena_journal._attempt import attempt  # It brings SQLAlchemy, which is slow to import.

        return await attempt(ctx, self.database, running, call_next)

    def runs(self, *, status: str | None = None, limit: int | None = 100) -> list[RunInfo]:
        """The recorded runs, the last changed first."""
        with self._opened() as database:
            return [_info(row) for row in database.runs(None, status, limit)]

    def run(self, run_id: str) -> RunInfo | None:
        with self._opened() as database:
            return next(map(_info, database.runs(run_id, None, 1)), None)

    def prune(self, older_than: datetime.timedelta, *, unfinished: bool = False) -> int:
        """Delete the runs that were done that long ago, and say how many.

        With `unfinished`, also those that could be resumed. A run in progress is never deleted.
        """
        if not isinstance(older_than, datetime.timedelta):
            raise ConfigError("older_than takes a timedelta, such as timedelta(days=30).")
        with self._opened() as database:
            before = time.time() - older_than.total_seconds()
            return database.delete(None, before, unfinished=unfinished)

    def forget(self, run_id: str) -> bool:
        """Delete one run. `False` if it is unknown or in progress."""
        with self._opened() as database:
            return bool(database.delete(run_id, math.inf, unfinished=True))

    def fork(self, run_id: str, node: str, new_id: str | None = None) -> str:
        """Copy a run up to where `node` starts. Resuming the copy goes on live from there."""
        from thena_journal._storage.database import NewRun, encode

        entries, info = self.entries(run_id), self.run(run_id)
        starts = [each["start"] for each in entries if "start" in each]
        if node not in starts or info is None:
            raise ConfigError(f"The run {run_id!r} has no node {node!r}. It has {_some(starts)}.")
        end = next(at for at, each in enumerate(entries) if each.get("start") == node)
        # What was in flight or approved then is done and asked anew.
        kept = [each for each in entries[:end] if each.keys().isdisjoint(("running", "answers"))]
        check_run_id(new_id := new_id or os.urandom(16).hex())
        with self._opened() as database:
            if database.runs(new_id, None, 1):
                raise ConfigError(f"The journal has a run {new_id!r} already. Choose another id.")
            database.claim(new_id, NewRun(info.name, info.source, encode(kept)))
            database.release(new_id, status="stopped")
        return new_id

    def entries(self, run_id: str) -> list[Entry]:
        """A run's record, as it is stored."""
        from thena_journal._storage.database import entries_in

        with self._opened() as database:
            entries = entries_in(database.read(run_id))
        if not entries:
            raise ConfigError(f"{self!r} has no run {run_id!r}. `thena runs` lists what it has.")
        return entries

    @contextmanager
    def _opened(self) -> Iterator[Database]:
        from thena_journal._storage.database import Database

        with closing(Database(self.database)) as database, database.transaction():
            yield database


def _info(row: dict[str, Any]) -> RunInfo:
    pending = json.loads(row["pending"]) if row["status"] == "paused" else []
    return RunInfo(
        id=row["id"],
        name=row["name"],
        status=row["status"],
        updated=datetime.datetime.fromtimestamp(row["updated"], datetime.UTC),
        pending=convert(pending, tuple[Pending, ...]),
        source=row["source"],
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
