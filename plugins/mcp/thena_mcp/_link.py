"""One session with a server, from the handshake to its end."""

from __future__ import annotations

import asyncio
import contextvars
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError

from thena_mcp._failure import Failure, describe
from thena_mcp._http import Http, Refused
from thena_mcp._quiet import sdk_quiet
from thena_mcp._server import Server
from thena_mcp._stdio import Stdio
from thena_mcp._wire import Wire

_MAX_PAGES = 1000
_SUBSCRIBE_SECONDS, _MAX_PAUSE_SECONDS = 2, 60
_CLIENT = types.Implementation(name="thena", version="0.1")


class Link:
    """A task of its own opens and closes the SDK's client, whose cancel scopes need that."""

    client: Client

    def __init__(self, server: Server, on_lost: Callable[[Failure], None]) -> None:
        self._server, self._on_lost = server, on_lost
        self._ended, self._settled, self._idle = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._wire = self._new_wire()
        self._scope = anyio.CancelScope()
        self._failure: Failure | None = None
        self._closing, self._calls = False, 0
        self._listing = asyncio.Lock()
        self.listed: list[types.Tool] | None = None
        self.is_stale = self._changed = False
        # An empty context, so that the first run's variables do not reach later runs.
        self.task = asyncio.create_task(self._keep(), context=contextvars.Context())
        self.task.add_done_callback(lambda _: self._settled.set())

    def is_usable(self) -> bool:
        """True also while it connects, so that all who come then share one attempt."""
        return not self._settled.is_set() or (not self.task.done() and self._wire.is_alive())

    async def ready(self) -> None:
        await self._settled.wait()
        if self.listed is None:
            raise self._failure or Failure(self._server, "was closed while it connected")

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        self._calls += 1
        self._idle.clear()
        try:
            return await self.client.call_tool(name, arguments)
        except ConnectionClosedError as error:
            if not isinstance(error.__cause__, Refused):
                self._note_change()  # What answers next may be a new server.
            raise
        finally:
            self._calls -= 1
            if not self._calls:
                self._idle.set()

    async def refresh(self) -> None:
        """List the tools again. If that fails the old list stays, and the next call reconnects."""
        async with self._listing:
            if self.is_stale and self.is_usable():
                try:
                    async with asyncio.timeout(self._server.connect_timeout):
                        await self._list()
                except Exception as error:
                    self._wire.status = f"listing tools failed: {describe(error, self._server)}"
                    self._ended.set()

    def close(self) -> None:
        self._closing = True
        self._ended.set()
        self._scope.cancel()

    def _new_wire(self) -> Wire:
        self._ended.clear()
        return (Http if self._server.url else Stdio)(self._server, self._ended)

    async def _keep(self) -> None:
        server = self._server
        deadline = anyio.current_time() + server.connect_timeout
        with sdk_quiet():
            problem = await self._serve("auto", deadline)
            if self._ended.is_set() and not (self._wire.greeted or self._closing):
                # Some older servers exit when asked which versions they speak.
                self._wire = self._new_wire()
                problem = await self._serve("legacy", deadline)
        wire = self._wire
        if self._closing:
            return
        if self.listed is not None:
            why = wire.status or problem or "its connection or session ended"
            self._on_lost(Failure(server, f"was lost: {why}", wire.output))
        elif problem is None:
            late = f"was not ready within connect_timeout={server.connect_timeout:g} s"
            self._failure = Failure(server, late, wire.output)
        else:
            why = problem if wire.greeted and not self._ended.is_set() else wire.status or problem
            self._failure = Failure(server, f"failed to connect: {why}", wire.output)

    async def _serve(self, mode: str, deadline: float) -> str | None:
        """Gives what went wrong, unless the time ran out or nothing did."""
        self._scope = anyio.CancelScope(deadline=-math.inf if self._closing else deadline)
        try:
            async with self._wire.open() as transport:
                self.client = Client(
                    transport,
                    mode=mode,
                    client_info=_CLIENT,
                    message_handler=self._hear,
                    cache=None,
                    validate_tool_results=False,  # The tool has run: its result must not be lost.
                )
                with self._scope:
                    async with self.client, anyio.create_task_group() as group:
                        self._wire.greeted = True
                        subscribed = asyncio.Event()
                        group.start_soon(self._subscribe, subscribed)
                        with anyio.move_on_after(_SUBSCRIBE_SECONDS):
                            await subscribed.wait()
                        await self._list()
                        self._scope.deadline = math.inf
                        self._settled.set()
                        await self._ended.wait()
                        if self._calls:  # Each learns for itself whether it was run.
                            await self._idle.wait()
                        group.cancel_scope.cancel()
        except Exception as error:
            return describe(error, self._server)
        return None

    async def _list(self) -> None:
        self._changed = False
        tools: list[types.Tool] = []
        cursor, seen = None, set[str]()
        while True:
            page = await self.client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
            if cursor in seen or len(seen) + 1 == _MAX_PAGES:
                how = "repeats a page" if cursor in seen else f"has over {_MAX_PAGES} pages"
                raise OSError(f"its list of tools never ends: it {how}")
            seen.add(cursor)
        self.listed, self.is_stale = tools, self._changed

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._note_change()

    def _note_change(self) -> None:
        self._changed = self.is_stale = True  # The first, for a listing that is under way.

    async def _subscribe(self, subscribed: asyncio.Event) -> None:
        """From the protocol's version of 2026 on, notices come only to those who ask."""
        tools = self.client.server_capabilities.tools
        wanted, pause = self.client.session.discover_result and tools and tools.list_changed, 1
        while wanted:
            with suppress(Exception):
                async with self.client.listen(tools_list_changed=True) as notices:
                    if not (wanted := notices.honored.tools_list_changed):
                        break
                    self._note_change()  # One may have been missed.
                    subscribed.set()
                    async for _ in notices:
                        pass  # Each also goes to `_hear`.
            subscribed.set()
            await anyio.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)
        subscribed.set()
