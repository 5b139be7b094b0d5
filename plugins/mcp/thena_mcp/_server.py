"""One server's settings, checked. No message here quotes a value, as any may hold a key."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import attrs
import httpx2

from thena_core import ConfigError
from thena_mcp._secrets import Secrets

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@attrs.frozen(kw_only=True, slots=False)
class Server:
    name: str
    command: str = attrs.field(repr=False)
    args: tuple[str, ...] = attrs.field(repr=False)
    env: dict[str, str] = attrs.field(repr=False)
    cwd: str | None = attrs.field(repr=False)
    url: httpx2.URL | None = attrs.field(repr=False)
    headers: dict[str, str] = attrs.field(repr=False)
    ca_file: str | None = attrs.field(repr=False)
    prefix: str
    allow: tuple[str, ...] | None
    timeout: float
    connect_timeout: float

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Any]) -> Self:
        try:
            return cls._read(name, settings)
        except ConfigError as error:
            which = f"The MCP server {name!r}" if name else "MCP"
            raise ConfigError(f"{which} is set up wrongly: {error}") from None

    @classmethod
    def _read(cls, name: str, settings: Mapping[str, Any]) -> Self:
        known = [each for each in attrs.fields_dict(cls) if each != "name"]
        if unknown := sorted(settings.keys() - set(known)):
            raise ConfigError(f"{unknown[0]!r} is no setting. Known: {', '.join(known)}.")
        command, url = (_text(key, settings.get(key, "")) for key in ("command", "url"))
        if command.startswith(("http://", "https://")) and not url:
            command, url = "", command
        if bool(command.strip()) == bool(url):
            raise ConfigError('give either a command, as in MCP("uvx", "a-server"), or a url=.')
        for key in ("args", "env", "cwd") if url else ("headers", "ca_file"):
            if settings.get(key):
                raise ConfigError(f"{key} is for a server with a {'command' if url else 'url'}.")
        address = _address(url) if url else None
        prefix = _text("prefix", settings.get("prefix", ""))
        if not re.fullmatch(r"[\w-]{0,32}", prefix, re.ASCII):
            raise ConfigError("prefix takes up to 32 letters, digits, '_' and '-'.")
        called = address.netloc.decode() if address else os.path.basename(program(command))
        return cls(
            name=name or prefix or called,
            command=command,
            args=_texts("args", settings.get("args", ())),
            env=_pairs("env", settings.get("env", {})),
            cwd=_text("cwd", settings.get("cwd", "")) or None,
            url=address,
            headers=_headers(_pairs("headers", settings.get("headers", {}))),
            ca_file=_text("ca_file", settings.get("ca_file", "")) or None,
            prefix=prefix + "_" if prefix[-1:].isalnum() else prefix,
            allow=_texts("allow", settings["allow"]) if "allow" in settings else None,
            timeout=_seconds("timeout", settings["timeout"]),
            connect_timeout=_seconds("connect_timeout", settings["connect_timeout"]),
        )

    @property
    def title(self) -> str:
        return f"The MCP server {self.name!r}"

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.args, self.env, self.url, self.headers)


def program(command: str) -> str:
    """The command, without any arguments that were written into it by mistake."""
    return command if os.path.exists(command) else command.split()[0].partition("=")[0]


def _text(what: str, value: object) -> str:
    if isinstance(value, os.PathLike) or type(value) is int:  # A port, as JSON files have it.
        return str(value)
    if not isinstance(value, str):
        raise ConfigError(f"{what} must be text, not {type(value).__name__}.")
    if "\0" in value:
        raise ConfigError(f"{what} holds a NUL character.")
    return value


def _texts(what: str, values: object) -> tuple[str, ...]:
    if not isinstance(values, list | tuple | set | frozenset):
        raise ConfigError(f"{what} must be a list, not {type(values).__name__}.")
    return tuple(_text(f"each of {what}", value) for value in values)


def _pairs(what: str, pairs: object) -> dict[str, str]:
    if not isinstance(pairs, Mapping) or not all(isinstance(key, str) for key in pairs):
        raise ConfigError(f"{what} must be a dict of names and values.")
    if not all(re.fullmatch(r"[^=:\s\0]+", key) for key in pairs):
        raise ConfigError(f"a name in {what} is empty, or holds a space, '=' or ':'.")
    return {key: _text(f"{what}[{key!r}]", value) for key, value in pairs.items()}


def _headers(written: dict[str, str]) -> dict[str, str]:
    headers = {name: value.strip() for name, value in written.items()}
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ConfigError(f"the header {name!r} must be one line of ASCII.")
    return headers


def _address(url: str) -> httpx2.URL:
    try:
        address = httpx2.URL(url.strip())
    except (httpx2.InvalidURL, ValueError):
        address = httpx2.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise ConfigError("url must look like https://host/mcp.")
    return address


def _seconds(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ConfigError(f"{what} must be a number of seconds above 0.")
    return value
