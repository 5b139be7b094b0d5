"""Turns what a server lists into Thena's tools."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types

from thena_core import ConfigError, Tool, ToolResult
from thena_mcp._server import Server

_LONGEST_NAME = 64
_REFUSED_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


class Catalog:
    def __init__(
        self, server: Server, call: Callable[[str, dict[str, Any]], Awaitable[ToolResult]]
    ) -> None:
        self._server, self._call = server, call
        self._listed: list[types.Tool] | None = None
        # A name is never given to another tool: guards and approvals go by it.
        self._names: dict[str, str] = {}
        self.tools: dict[str, Tool] | None = None

    def __contains__(self, own_name: str) -> bool:
        return self._names.get(own_name) in (self.tools or ())

    def update(self, listed: list[types.Tool] | None) -> dict[str, Tool]:
        """The tools by the names that the model sees. One that has not changed is kept."""
        if listed is not None and listed is not self._listed:
            allowed = self._allowed({each.name: each for each in listed})
            self._name(list(allowed))
            self.tools = {tool.name: tool for tool in map(self._tool, allowed.values())}
            self._listed = listed
        return self.tools or {}

    def _allowed(self, listed: dict[str, types.Tool]) -> dict[str, types.Tool]:
        allow = self._server.allow
        if allow is None:
            return listed
        if self.tools is None and (missing := [name for name in allow if name not in listed]):
            raise ConfigError(
                f"{self._server.title} has no tool {missing[0]!r}. allow= takes its own names, "
                f"without the prefix: {', '.join(map(repr, listed)) or 'it has none'}."
            )
        return {name: each for name, each in listed.items() if name in allow}

    def _name(self, own_names: list[str]) -> None:
        taken = set(self._names.values())
        new = [own for own in own_names if own not in self._names]
        # Those that need no change come first, and the server's order plays no part.
        for own in sorted(new, key=lambda own: (bool(_REFUSED_IN_NAMES.search(own)), own)):
            name = plain = self._server.prefix + _REFUSED_IN_NAMES.sub("_", own)
            digest = own
            while name in taken or not 0 < len(name) <= _LONGEST_NAME:
                digest = hashlib.sha256(digest.encode(errors="replace")).hexdigest()[:8]
                name = f"{plain[: _LONGEST_NAME - 9]}_{digest}"
            taken.add(name)
            self._names[own] = name

    def _tool(self, listed: types.Tool) -> Tool:
        own, name, schema = listed.name, self._names[listed.name], listed.input_schema
        description = listed.description or listed.title or ""
        if "properties" not in schema:  # OpenAI insists on them. This means the same.
            schema = {"properties": {}, "additionalProperties": True, **schema}
        known = (self.tools or {}).get(name)
        if known and (known.description, known.schema) == (description, schema):
            return known

        async def call(**arguments: Any) -> ToolResult:
            return await self._call(own, arguments)

        try:
            return Tool(name, description, schema, call)
        except ConfigError:
            raise ConfigError(
                f"{self._server.title} gives its tool {own!r} a schema that is not valid. "
                "Leave the tool out with allow=."
            ) from None
