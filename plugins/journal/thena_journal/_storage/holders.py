"""How a process shows that it is alive. This is all that differs between the databases.

A process that writes runs keeps one lock, named by a random number, and puts that number in the
runs that it holds. The system drops the lock when the process dies, so nobody waits for a lease.
"""

from __future__ import annotations

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa

_BUSY_SECONDS = 60
_SCHEMA_LOCK = 0x7468656E61
# So that each end notices within half a minute when the other's whole machine is gone.
_KEEPALIVES = {"idle": 10, "interval": 5, "count": 3}
_PATIENCE = {f"keepalives_{key}": each for key, each in _KEEPALIVES.items()}
_PATIENCE |= {"connect_timeout": 10, "tcp_user_timeout": 25_000}


class Holders(Protocol):
    engine: sa.Engine

    def prepare(self, connection: sa.Connection) -> None:
        """Set a new connection up, and begin a transaction that no other set-up runs beside."""

    def take(self, connection: sa.Connection, holder: int) -> None: ...
    def is_alive(self, connection: sa.Connection, holder: int) -> bool: ...
    def drop(self) -> None: ...
    def disown(self, connection: sa.Connection) -> None: ...


class InAFile:
    """The lock is a second SQLite file: that works on every system."""

    def __init__(self, path: Path) -> None:
        self._folder = path.with_name(f"{path.name}-holders")
        self._kept: tuple[sqlite3.Connection, Path] | None = None
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_SECONDS, "check_same_thread": False},
            paramstyle="named",
            poolclass=sa.NullPool,
            hide_parameters=True,
        )
        if not path.parent.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if path.parent.name == ".thena":
                (path.parent / ".gitignore").write_text("*\n")
        # Only if it is new: closing any descriptor of a file drops the process's locks on it.
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        if path.is_file() and not path.stat().st_size:  # As `touch` leaves it.
            path.chmod(0o600)

    def prepare(self, connection: sa.Connection) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                break
            except sa.exc.OperationalError as error:  # SQLite does not wait for this lock itself.
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        for setting in ("synchronous=FULL", "secure_delete=ON", "foreign_keys=ON"):
            connection.exec_driver_sql(f"PRAGMA {setting}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def take(self, connection: sa.Connection, holder: int) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        for left in self._folder.iterdir():
            if left.name.isdigit() and not self.is_alive(connection, int(left.name)):
                left.unlink(missing_ok=True)
        path = self._folder / str(holder)
        self._kept = sqlite3.connect(path, check_same_thread=False), path
        self._kept[0].executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")

    def is_alive(self, connection: sa.Connection, holder: int) -> bool:
        address = f"{(self._folder / str(holder)).as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=0)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def drop(self) -> None:
        if self._kept:
            (lock, path), self._kept = self._kept, None
            lock.close()
            with suppress(OSError):  # The next to come takes it away.
                path.unlink()

    def disown(self, connection: sa.Connection) -> None:
        connection.close()
        if self._kept:
            self._kept[0].close()


class InPostgres:
    """The lock is an advisory one, which ends with its connection."""

    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={key: each for key, each in _PATIENCE.items() if key not in url.query},
            poolclass=sa.NullPool,
            hide_parameters=True,
            isolation_level="READ COMMITTED",
        )

    def prepare(self, connection: sa.Connection) -> None:
        settings = [f"SET tcp_keepalives_{key} = {each}" for key, each in _KEEPALIVES.items()]
        connection.exec_driver_sql("; ".join([*settings, "SET tcp_user_timeout = 25000"]))
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def take(self, connection: sa.Connection, holder: int) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_lock({holder:d})")

    def is_alive(self, connection: sa.Connection, holder: int) -> bool:
        free = connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock_shared({holder:d})")
        return not free.scalar()

    def drop(self) -> None:
        """Closing the connection has done it."""

    def disown(self, connection: sa.Connection) -> None:
        with open(os.devnull, "r+b") as nowhere:  # Or its goodbye would end the parent's session.
            os.dup2(nowhere.fileno(), connection.connection.fileno())
        connection.invalidate()
