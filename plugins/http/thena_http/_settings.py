"""How requests are made, for an app, a run, an agent or one provider."""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import attrs
from attrs.validators import ge, gt, optional
from yarl import URL

from thena_core import ConfigError, Context, NextStep, Resources, hookimpl

_ABOVE_ZERO_OR_NONE: Any = optional(gt(0))
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    checked = {}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigError("A header's name may hold only letters, digits and hyphens.")
        # A value read from a file ends in a line break.
        if not (isinstance(value, str) and value.strip().isprintable() and value.isascii()):
            raise ConfigError(f"The value for the header {name} must be one line of ASCII text.")
        checked[name.lower()] = value.strip()
    return checked


def checked_url(text: str, setting: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    # The text is not repeated, as it may hold a password.
    raise ConfigError(f"{setting} must be a whole address that starts with http:// or https://.")


def public(url: URL) -> str:
    """The address without the parts that can hold a key."""
    return str(url.with_user(None).with_query(None).with_fragment(None))


@attrs.frozen(eq=False, kw_only=True)
class Http:
    """Times are in seconds. There is no limit on a request's total time, only on silence."""

    retries: int = attrs.field(default=3, validator=ge(0))
    backoff: float = attrs.field(default=0.5, validator=ge(0))
    max_wait: float = attrs.field(default=60, validator=ge(0))
    connect_timeout: float | None = attrs.field(default=10.0, validator=_ABOVE_ZERO_OR_NONE)
    silence_timeout: float | None = attrs.field(default=600.0, validator=_ABOVE_ZERO_OR_NONE)
    max_reply_bytes: int = attrs.field(default=100_000_000, validator=gt(0))
    proxy: str | None = attrs.field(default=None, repr=False)
    headers: Mapping[str, str] = attrs.field(factory=dict, converter=checked_headers, repr=False)
    tls: bool | ssl.SSLContext = True
    ca_file: str | Path | None = None

    def __attrs_post_init__(self) -> None:
        if self.proxy is not None:
            checked_url(self.proxy, "proxy")
        if self.ca_file is not None and self.tls is not True:
            raise ConfigError("Give ca_file or tls, not both.")

    @hookimpl
    async def thena_step(self, ctx: Context, call_next: NextStep) -> Any:
        token = _IN_FORCE.set((ctx.resources, ctx.plugin(Http)))
        try:
            return await call_next()
        finally:
            _IN_FORCE.reset(token)


# A provider is handed no context, so the settings travel with the task.
_IN_FORCE: ContextVar[tuple[Resources, Http] | None] = ContextVar("thena_http", default=None)
_DEFAULTS = Http()


def in_force(resources: Resources) -> Http:
    # A tool may run another app, which must not get this one's headers or proxy.
    found = _IN_FORCE.get()
    return found[1] if found and found[0] is resources else _DEFAULTS
