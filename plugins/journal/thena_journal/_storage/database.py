"""The tables, and all SQL. Everything here blocks."""

from __future__ import annotations

import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from thena_core import ConfigError
from thena_journal._errors import JournalError
from thena_journal._record import Entry
from thena_journal._storage.child_processes import keep_from_children
from thena_journal._storage.holders import Holders, InAFile, InPostgres
from thena_journal._storage.locations import parsed, shown

VERSION = 1

_TABLES = sa.MetaData()
_VERSION = sa.Table("thena_journal", _TABLES, sa.Column("version", sa.Integer, primary_key=True))
_RUNS = sa.Table(
    "thena_runs",
    _TABLES,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("source", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("pending", sa.Text),
    sa.Column("holder", sa.BigInteger),
    sa.Column("updated", sa.Double, nullable=False, index=True),
)
# A row is one commit. Whoever takes a run over adds the next number at once, so that a holder that
# was wrongly thought dead fails on its next write.
_ENTRIES = sa.Table(
    "thena_entries",
    _TABLES,
    sa.Column("run_id", sa.Text, sa.ForeignKey(_RUNS.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.Text, nullable=False),
)
_THE_RUN = _RUNS.c.id == sa.bindparam("run")
_FIND = sa.select(_RUNS.c.status, _RUNS.c.holder).where(_THE_RUN)
_UPDATE_IF_HELD = _RUNS.update().where(
    _THE_RUN, _RUNS.c.holder.is_not_distinct_from(sa.bindparam("held_by"))
)
_READ = sa.select(_ENTRIES.c.body).where(_ENTRIES.c.run_id == sa.bindparam("run"))
_READ = _READ.order_by(_ENTRIES.c.number)
_ADD_RUN = _RUNS.insert()

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class NewRun(NamedTuple):
    name: str
    source: str | None
    body: str


class Claim(NamedTuple):
    """The run's rows so far, and whether it may be written to. A finished run may not."""

    bodies: list[str]
    held: bool


def entries_in(bodies: list[str]) -> list[Entry]:
    return [entry for body in bodies for entry in json.loads(body)]


class Database:
    """`held` names the runs that this object's user is writing to."""

    def __init__(self, location: Path | str, held: Collection[str] = ()) -> None:
        self._location, self._held = location, held
        self._holders: Holders | None = None
        self._connection: sa.Connection | None = None
        self._holder, self.in_use = 0, threading.RLock()
        self._dbapi: Any = sqlite3
        keep_from_children(self)

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.in_use:
            try:
                connection = self._connection or self._open()
                try:
                    yield
                    # SQLAlchemy knows nothing of a transaction that only appended.
                    (connection if connection.in_transaction() else self._driver).commit()
                except BaseException:
                    with suppress(Exception):  # The first error says more.
                        (connection if connection.in_transaction() else self._driver).rollback()
                    raise
            except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError, self._dbapi.Error) as error:
                cause = getattr(error, "orig", error)
                if isinstance(cause, self._dbapi.IntegrityError):
                    said = "Another process has taken this run over, or has deleted it."
                else:
                    self.close()  # That gives up its holds, also those that it could not write.
                    said = f"The journal {shown(self._location)} failed: {cause}"
                raise JournalError(said.partition("\n")[0]) from None

    def _open(self) -> sa.Connection:
        location = self._location
        try:
            self._holders = holders = (
                InAFile(location) if isinstance(location, Path) else InPostgres(parsed(location))
            )
        except ImportError:
            raise ConfigError("A journal in PostgreSQL needs the extra `postgres`.") from None
        self._connection = connection = holders.engine.connect()
        self._dbapi, self._driver = connection.dialect.loaded_dbapi, connection.connection
        self._cursor = self._driver.cursor()
        self._insert = str(_ENTRIES.insert().compile(connection))
        with connection.begin():
            holders.prepare(connection)
            _VERSION.create(connection, checkfirst=True)
            version = connection.scalar(sa.select(sa.func.max(_VERSION.c.version)))
            if version is None:
                _TABLES.create_all(connection)
                connection.execute(_VERSION.insert(), {"version": (version := VERSION)})
            if version == VERSION:
                before, self._holder = self._holder, secrets.randbits(62) + 1
                holders.take(connection, self._holder)
                still_ours = (_RUNS.c.holder == before) & _RUNS.c.id.in_(list(self._held))
                connection.execute(_RUNS.update().where(still_ours), {"holder": self._holder})
        if version != VERSION:
            self.close()
            raise JournalError(
                f"The journal {shown(location)} has format version {version}, and this "
                f"thena-journal reads version {VERSION}. Upgrade thena-journal."
            )
        return connection

    def close(self) -> None:
        with self.in_use:
            connection, self._connection = self._connection, None
            with suppress(sa.exc.SQLAlchemyError, OSError):
                if connection:
                    connection.close()
            if self._holders:
                self._holders.drop()

    def disown(self) -> None:
        """In a forked child: let go of what is the parent's, and leave it as it is."""
        if self._connection and self._holders:
            self._holders.disown(self._connection)
        self._connection = self._holders = None

    def _do(self, statement: sa.Executable, **values: Any) -> sa.CursorResult[Any]:
        assert self._connection is not None
        return self._connection.execute(statement, values)

    def _is_taken(self, holder: int | None) -> bool:
        assert self._holders and self._connection
        if holder is None or holder == self._holder:
            return False
        return self._holders.is_alive(self._connection, holder)

    def claim(self, run_id: str, new: NewRun | None) -> Claim | None:
        """Hold the run, which is added as `new` if it is unknown. `None` while another holds it."""
        found = self._do(_FIND, run=run_id).first()
        ours = {"status": "running", "holder": self._holder, "updated": time.time()}
        if found is None:
            if new is None:
                return Claim([], held=False)
            self._do(_ADD_RUN, id=run_id, name=new.name, source=new.source, **ours)
            self.append(run_id, 0, new.body)
            return Claim([], held=True)
        if found.status == "done":
            return Claim(self.read(run_id), held=False)
        if self._is_taken(found.holder):
            return None
        if not self._do(_UPDATE_IF_HELD, run=run_id, held_by=found.holder, **ours).rowcount:
            return None
        bodies = self.read(run_id)
        self.append(run_id, len(bodies), encode([{"attempt": ours["updated"]}]))
        return Claim(bodies, held=True)

    def append(self, run_id: str, number: int, body: str) -> None:
        """Straight to the driver, as this is done for each step and is then half the work."""
        self._cursor.execute(self._insert, {"run_id": run_id, "number": number, "body": body})

    def release(self, run_id: str, **columns: str | None) -> None:
        values = {"holder": None, "updated": time.time(), **columns}
        self._do(_UPDATE_IF_HELD, run=run_id, held_by=self._holder, **values)

    def read(self, run_id: str) -> list[str]:
        return list(self._do(_READ, run=run_id).scalars())

    def runs(self, run_id: str | None, status: str | None, limit: int | None) -> list[Any]:
        """The newest first. One whose holder has died is `"interrupted"`."""
        query = sa.select(_RUNS).order_by(_RUNS.c.updated.desc())
        if run_id is not None:
            query = query.where(_RUNS.c.id == run_id)
        if status is not None:
            query = query.where(
                _RUNS.c.status == ("running" if status == "interrupted" else status)
            )
        rows = [row._asdict() for row in self._do(query if status else query.limit(limit))]
        for row in rows:
            if row["status"] == "running" and not self._is_taken(row["holder"]):
                row["status"] = "interrupted"
        return [row for row in rows if status in (None, row["status"])][:limit]

    def delete(self, run_id: str | None, before: float, *, unfinished: bool) -> int:
        chosen = _RUNS.c.updated < before
        if run_id is not None:
            chosen &= _RUNS.c.id == run_id
        if not unfinished:
            chosen &= _RUNS.c.status == "done"
        holders = self._do(sa.select(_RUNS.c.holder).where(chosen).distinct()).scalars()
        dead = [each for each in list(holders) if each and not self._is_taken(each)]
        chosen &= _RUNS.c.holder.is_(None) | _RUNS.c.holder.in_(dead)
        return self._do(_RUNS.delete().where(chosen)).rowcount
