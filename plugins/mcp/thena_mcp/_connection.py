"""A server's tools, kept across the sessions that serve them."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import httpx2
from mcp import types
from mcp.shared import exceptions

from thena_core import Tool, ToolError, ToolResult
from thena_mcp._catalog import Catalog
from thena_mcp._failure import Failure, describe
from thena_mcp._http import Refused
from thena_mcp._link import Link
from thena_mcp._results import to_result
from thena_mcp._server import Server

_NO_ANSWER = (types.CONNECTION_CLOSED, types.PARSE_ERROR)


class Connection:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.troubles: deque[Failure] = deque(maxlen=3)
        """What no run has been told of yet."""
        self.links: set[Link] = set()
        """Those that are open or still closing."""
        self.is_closed = False
        self._link: Link | None = None
        self._catalog = Catalog(server, self._call)

    def start(self) -> None:
        if self._catalog.tools is None:
            self._current()

    async def tools(self) -> Mapping[str, Tool]:
        """Once the tools are known they stay on offer, and it is a call that reconnects."""
        link = self._link
        assert link
        if self._catalog.tools is None:
            await link.ready()
        if link.is_stale and link.listed is not None:
            await link.refresh()
        return self._catalog.update(link.listed)

    def _current(self) -> Link:
        if self.is_closed:
            raise Failure(self.server, "is closed")
        if self._link is None or not self._link.is_usable():
            link = self._link = Link(self.server, self.troubles.append)
            self.links.add(link)
            link.task.add_done_callback(lambda _: self.links.discard(link))
        return self._link

    async def _call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            try:
                result = await self._send(name, arguments)
            except exceptions.ConnectionClosedError as error:
                if not (isinstance(error.__cause__, Refused) and error.__cause__.session_is_gone):
                    raise
                result = await self._send(name, arguments)  # It was turned away, and never began.
        except ToolError:
            raise
        except Exception as error:
            raise ToolError(self._explain(error)) from None
        return to_result(result, self.server.secrets)

    async def _send(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            link = self._current()
            await link.ready()
        except Failure as failure:
            self.troubles.append(failure)
            raise ToolError(f"{failure} The tool did not run.") from None
        self._catalog.update(link.listed)
        if name not in self._catalog:
            raise ToolError(f"{self.server.title} no longer has this tool. It did not run.")
        async with asyncio.timeout(self.server.timeout):  # The SDK tells the server.
            return await link.call(name, arguments)

    def _explain(self, error: Exception) -> str:
        title, cause, why = self.server.title, error.__cause__, describe(error, self.server)
        if isinstance(error, TimeoutError):
            why = f"timed out after {self.server.timeout:g} s"
        elif isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) or (
            isinstance(cause, Refused) and cause.status < 500
        ):
            return f"{title} did not take the call: {why}. The tool did not run."
        elif isinstance(error, exceptions.MCPError) and error.code not in _NO_ANSWER:
            return f"{title} answered with an error: {why}."
        return f"{title} gave no result ({why}), so the call's outcome is unknown."


class Connections:
    """Those of one plugin, which close at the same time."""

    def __init__(self, servers: Iterable[Server]) -> None:
        self._connections = [Connection(server) for server in servers]

    async def __aenter__(self) -> list[Connection]:
        return self._connections

    async def __aexit__(self, *_: object) -> None:
        tasks = []
        for connection in self._connections:
            connection.is_closed = True
            for link in connection.links:
                link.close()
                tasks.append(link.task)
        if tasks:
            await asyncio.wait(tasks)
