"""The plugin: which servers there are, and how long their connections live."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import attrs

from thena_core import ConfigError, Context, Resources, ThenaError, Tool, hookimpl
from thena_mcp._config import read_file, read_servers
from thena_mcp._connection import Connection, Connections
from thena_mcp._failure import Failure
from thena_mcp._server import Server

# A run's plugin is entered in the run's own context, so that its hook finds the entry. An app's
# or an agent's is entered elsewhere, and its hook uses the app's resources.
_entered: ContextVar[Mapping[tuple[MCP, asyncio.AbstractEventLoop], Resources]] = ContextVar("mcp")


class MCPError(ThenaError):
    """An MCP server could not be started or reached, or did not list its tools."""


@attrs.define(eq=False, init=False)
class MCP:
    """Offers the tools of MCP servers: `MCP("uvx", "mcp-server-time")` or `MCP(url=...)`.

    `prefix="fs"` turns `read` into `fs_read`. `allow` lists the only tools to offer, by the
    server's own names. `mcpServers` takes several servers, as other programs' JSON files do.
    """

    servers: tuple[Server, ...]
    _written: dict[str, Any] = attrs.field(repr=False)

    def __init__(
        self,
        command: str | Path | None = None,
        *arguments: str | Path,
        args: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        ca_file: str | Path | None = None,
        prefix: str | None = None,
        allow: Sequence[str] | None = None,
        timeout: float = 120,
        connect_timeout: float = 60,
        mcpServers: Mapping[str, Mapping[str, Any]] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        if arguments and args:
            raise ConfigError("Give MCP the arguments after the command or in args=, not both.")
        one: dict[str, Any] = {"command": command, "args": arguments or args or None}
        one |= {"env": env, "cwd": cwd, "url": url, "headers": headers}
        one |= {"ca_file": ca_file, "prefix": prefix, "allow": allow}
        one = {name: value for name, value in one.items() if value is not None}
        shared: dict[str, Any] = {"timeout": timeout, "connect_timeout": connect_timeout}
        self._written = one | shared | {"mcpServers": mcpServers, "variables": variables}
        if mcpServers is None:
            self.servers = (Server.of("", one | shared),)
        elif one:
            raise ConfigError(f"With mcpServers, put {' and '.join(one)} in a server's entry.")
        else:
            self.servers = read_servers(mcpServers, shared, variables or {})

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, variables: Mapping[str, str] | None = None
    ) -> Self:
        """The servers of a JSON file. `variables=os.environ` fills in its `${NAME}`s."""
        return cls(mcpServers=read_file(Path(path)), variables=variables)

    @classmethod
    def from_option(cls, value: object) -> Self:
        """`mcp="https://..."` is one server, and other text or a path names a JSON file."""
        if isinstance(value, str) and "://" in value:
            return cls(url=value)
        if isinstance(value, str | os.PathLike):
            return cls.from_file(value)
        raise ConfigError('It takes a URL, the path of a JSON file, or {"mcpServers": {...}}.')

    def with_option(self, settings: Mapping[str, Any]) -> Self:
        return type(self)(**{**self._written, **settings})

    async def __aenter__(self) -> Self:
        _entered.set({**_entered.get({}), (self, asyncio.get_running_loop()): Resources()})
        return self

    async def __aexit__(self, *_: object) -> None:
        entered = dict(_entered.get({}))
        own = entered.pop((self, asyncio.get_running_loop()), None)
        _entered.set(entered)
        if own:
            await own.aclose()

    @hookimpl
    async def thena_tools(self, ctx: Context, tools: list[Tool]) -> list[Tool]:
        resources = _entered.get({}).get((self, asyncio.get_running_loop()), ctx.resources)
        connections = await resources.get(self, lambda: Connections(self.servers))
        for connection in connections:
            connection.start()  # All at once, since a server may take seconds.
        for connection in connections:
            offered = await _offer(connection, ctx)
            for tool in tools:
                if tool.name in offered:
                    raise ConfigError(
                        f"{connection.server.title} offers {tool.name!r}, and another tool has "
                        "that name. Give the server a prefix=, or leave the tool out with allow=."
                    )
            tools = [*tools, *offered.values()]
        return tools


async def _offer(connection: Connection, ctx: Context) -> Mapping[str, Tool]:
    try:
        offered = await connection.tools()
    except Failure as failure:
        message = failure.report(ctx.redact)
    else:
        while connection.troubles:
            ctx.note(mcp=connection.troubles.popleft().report(ctx.redact))
        return offered
    raise MCPError(message)  # Out here, so that no context with unmasked output hangs on it.
