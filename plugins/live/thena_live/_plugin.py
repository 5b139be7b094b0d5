"""The plugin: its settings, and one server for all the apps and loops that have it open."""

from __future__ import annotations

import asyncio
import os
import re
import secrets
import sys
import threading
from typing import Self

import attrs

from thena_core import ConfigError, Event, hookimpl
from thena_live._server import Server
from thena_live._store import Store

_USUAL_PORT = 4100


@attrs.define(eq=False)
class Live:
    """Serves a page, at `url`, that draws the last `max_runs` runs as they happen.

    Without a `port` it takes 4100 or, if that is in use, a free one, as `port=0` always does.
    `announce=False` keeps the address off standard error. With a `port` and a `token` of your
    own, the address stays the same when the program is started again.
    """

    port: int | None = None
    max_runs: int = 20
    announce: bool = True
    token: str = attrs.field(factory=secrets.token_urlsafe, repr=False)

    _process: int = attrs.field(init=False, repr=False)
    _store: Store = attrs.field(init=False, repr=False)
    _lock: threading.Lock = attrs.field(init=False, repr=False)
    _users: int = attrs.field(init=False, repr=False)
    _server: Server | None = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.port is not None and not (type(self.port) is int and 0 <= self.port <= 65535):
            raise ConfigError(f"port must be from 1 to 65535, or 0 for a free one: {self.port!r}.")
        if type(self.max_runs) is not int or self.max_runs < 1:
            raise ConfigError(f"max_runs must be a whole number of 1 or more: {self.max_runs!r}.")
        if not (isinstance(self.token, str) and re.fullmatch(r"[\w-]{16,200}", self.token, re.A)):
            raise ConfigError(
                "token must be 16 to 200 letters, digits, - or _. "
                "Make one with secrets.token_urlsafe(), or leave it out."
            )
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._store, self._users, self._server = Store(self.max_runs), 0, None

    @property
    def url(self) -> str:
        """The page's address. It holds the token, so whoever has it can read the runs."""
        if self._server is None:
            raise ConfigError(
                "The live view has no address until it is open. "
                "Read url inside `async with app:` or `with app:`, or once a run has begun."
            )
        return f"http://127.0.0.1:{self._server.port}/?token={self.token}"

    @hookimpl
    def thena_event(self, event: Event) -> None:
        self._store.add(event)

    async def __aenter__(self) -> Self:
        if self._process != os.getpid():  # The server's thread did not survive the fork.
            self._start_afresh()
        while True:
            with self._lock:
                last = self._server
                if self._users or last is None or last.stopped.done():
                    if not self._users:
                        self._serve(last.port if last else None)
                    self._users += 1
                    return self
            await asyncio.wrap_future(last.stopped)  # Another loop is closing it just now.

    async def __aexit__(self, *_: object) -> None:
        if self._process != os.getpid():
            return
        with self._lock:
            self._users -= 1
            if self._users or (server := self._server) is None:
                return
            server.stop()
        await asyncio.wrap_future(server.stopped)

    def _serve(self, last_port: int | None) -> None:
        ports = [_USUAL_PORT, 0] if self.port is None else [self.port]
        if last_port:  # The same again if it is free, so that an open page finds its way back.
            ports.insert(0, last_port)
        self._server = Server(ports, self.token, self._store)
        if self.announce and self._server.port != last_port and sys.stderr:
            print(f"Thena live: {self.url}", file=sys.stderr, flush=True)
