"""The `mcpServers` shape, as other programs write it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thena_core import ConfigError
from thena_mcp._server import Server

_TRANSPORTS = ("stdio", "http", "streamable-http", "streamable_http", "streamableHttp")
# Any other unknown key is refused: it could be meant to keep a tool from the model.
_NO_SETTINGS = {"type", "transport", "disabled", "description", "autoApprove", "alwaysAllow"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([\w:-]+?)(?::-([^}]*))?\}")


def read_file(path: Path) -> Any:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        problem = error.strerror
    except ValueError as error:
        problem = f"it is not JSON ({error})"
    else:
        for key in ("mcpServers", "servers"):
            if isinstance(document, dict) and document.get(key) is not None:
                return document[key]
        problem = 'it has no "mcpServers"'
    raise ConfigError(f"Cannot read MCP servers from {str(path)!r}: {problem}.")


def read_servers(
    entries: object, defaults: Mapping[str, Any], variables: Mapping[str, str]
) -> tuple[Server, ...]:
    if not (isinstance(entries, Mapping) and all(isinstance(e, Mapping) for e in entries.values())):
        raise ConfigError('mcpServers must look like {"name": {"command": ..., "args": [...]}}.')
    servers = []
    for name, entry in entries.items():
        if not isinstance(disabled := entry.get("disabled", False), bool):
            raise ConfigError(f'"disabled" of the MCP server {name!r} must be true or false.')
        if disabled:
            continue
        if entry.get("type", entry.get("transport", "stdio")) not in _TRANSPORTS:
            raise ConfigError(
                f'The type of the MCP server {name!r} must be "stdio" or "http". '
                'One that has "sse" often serves streamable HTTP too, at /mcp.'
            )
        settings = {
            key: _filled(value, variables, name)
            for key, value in entry.items()
            if key not in _NO_SETTINGS and value is not None
        }
        prefix = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:32]
        servers.append(Server.of(name, {"prefix": prefix, **defaults, **settings}))
    return tuple(servers)


def _filled(value: object, variables: Mapping[str, str], server: str) -> object:
    def look_up(found: re.Match[str]) -> str:
        if (text := variables.get(found[1], found[2])) is None:
            raise ConfigError(
                f"The MCP server {server!r} needs the variable {found[1]!r}. "
                "Pass it in variables=, as in MCP.from_file(path, variables=os.environ)."
            )
        return text

    if isinstance(value, Mapping):
        return {key: _filled(each, variables, server) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(each, variables, server) for each in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value
