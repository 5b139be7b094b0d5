"""Requests to one server, tried again for as long as that can help."""

from __future__ import annotations

import asyncio
import random
import ssl
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any

import aiohttp
from typing_extensions import TypeVar
from yarl import URL

from thena_core import ConfigError, Resources
from thena_http._encoding import encode
from thena_http._errors import HttpError
from thena_http._exchange import JsonBody, Reader, exchange
from thena_http._pool import Pool
from thena_http._settings import Http, checked_headers, checked_url, in_force, public

T = TypeVar("T", default=Any)

_MAX_MESSAGE = 700
_MAX_REMEMBERED_URLS = 64


class _Document:
    value: Any = None

    def feed(self, document: Any) -> None:
        self.value = document

    def finish(self, whole: bool) -> Any:
        return self.value


class Client:
    """It holds no connection, so it is cheap to make: the pool is kept in `resources`.

    Without `http`, the settings are those of the `Http` plugin in force, or the defaults.
    """

    def __init__(
        self, base_url: str, *, headers: Mapping[str, str] | None = None, http: Http | None = None
    ) -> None:
        self._base = checked_url(base_url, "base_url")
        self._headers = checked_headers(headers or {})
        self._http = http
        self._urls: dict[str, URL] = {}
        self._prepared: tuple[Http | None, dict[str, Any]] = (None, {})
        self.host = self._base.host or ""
        self.address = public(self._base).rstrip("/")
        if self._base.user is not None and "authorization" in self._headers:
            raise ConfigError("Give either a key or a user name in base_url, not both.")

    def post(
        self,
        path: str,
        body: object,
        resources: Resources,
        *,
        reader: Callable[[], Reader[T]] = _Document,
        on_retry: Callable[..., None] | None = None,
    ) -> Coroutine[Any, Any, T]:
        """Send `body` as JSON. Each attempt gets a new `reader`; the default gives the JSON."""
        return self.request("POST", path, resources, body=body, reader=reader, on_retry=on_retry)

    async def request(
        self,
        method: str,
        path: str,
        resources: Resources,
        *,
        body: object = None,
        query: Mapping[str, str | int | float] | None = None,
        reader: Callable[[], Reader[T]] = _Document,
        on_retry: Callable[..., None] | None = None,
    ) -> T:
        """`post` for any method. `path` is sent as written, and `query` is escaped."""
        http = self._http or in_force(resources)
        payload = None if body is None else JsonBody(encode(body))
        pool = await resources.get(Pool, Pool)
        used, options = self._prepared
        if used is not http:
            options = await self._options(http, resources)
            self._prepared = http, options
        url = self._urls.get(path) or self._url(path)
        if query:
            url = url.update_query(query)
        attempt = 1
        while True:
            try:
                return await exchange(pool, method, url, payload, options, http, reader())
            except HttpError as error:
                error.args = (self._described(error, url, http),)
                wait = _wait_before_retry(error, attempt, http)
                if wait is None:
                    # aiohttp's own errors show the request's headers, and the frames below hold
                    # all that was read, for as long as anything holds the error.
                    error.__context__ = None
                    raise error.with_traceback(None) from None
                attempt += 1
                if on_retry:
                    on_retry(attempt=attempt, cause=str(error), wait=round(wait, 3))
            await asyncio.sleep(wait)

    def _url(self, path: str) -> URL:
        base = self._base
        if len(self._urls) >= _MAX_REMEMBERED_URLS:  # Paths may hold ids.
            self._urls.clear()
        url = self._urls[path] = base.with_path(
            f"{base.raw_path.rstrip('/')}/{path}", encoded=True, keep_query=True
        )
        return url

    async def _options(self, http: Http, resources: Resources) -> dict[str, Any]:
        """Only what is set, as each argument costs aiohttp time at every request."""
        options: dict[str, Any] = {"allow_redirects": False}
        options["timeout"] = aiohttp.ClientTimeout(connect=http.connect_timeout)
        if headers := {**http.headers, **self._headers}:
            options["headers"] = headers
        if http.proxy:
            options["proxy"] = http.proxy
        if http.ca_file is not None:
            # Connections are pooled by TLS context, so one file must give one context.
            trusting = partial(_trusting, str(http.ca_file))
            options["ssl"] = await resources.get((Client, http.ca_file), trusting)
        elif http.tls is not True:
            options["ssl"] = http.tls
        return options

    def _described(self, error: HttpError, url: URL, http: Http) -> str:
        """One printable line, without the keys that a server may have echoed."""
        text = str(error)
        values = (*self._headers.values(), *http.headers.values())
        secrets = [value.rpartition(" ")[2] for value in values]
        for address in (url, URL(http.proxy or "")):
            secrets += [address.password or "", address.raw_password or "", *address.query.values()]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= 6:  # Shorter ones are settings, and would match ordinary words.
                text = text.replace(secret, "[hidden]")
        text = " ".join(text[: 20 * _MAX_MESSAGE].split())[:_MAX_MESSAGE]
        return f"{public(url)} {''.join(filter(str.isprintable, text))}"


def _trusting(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"ca_file {ca_file!r} is not a readable PEM file: {error}") from None


def _wait_before_retry(error: HttpError, attempt: int, http: Http) -> float | None:
    if not error.retryable or attempt > http.retries:
        if attempt > 1:
            error.advise(f"Tried {attempt} times.")
        return None
    if error.retry_after is not None and error.retry_after > http.max_wait:
        error.advise(f"It asks for a wait of {error.retry_after:.0f} s, over max_wait.")
        return None
    if error.code == "dropped" and attempt == 1:
        return 0  # Most likely a kept connection that the server had just closed.
    ceiling: float = min(http.backoff * 2 ** min(attempt - 1, 30), http.max_wait)
    # Not the module's shared generator, which belongs to the application and may be seeded.
    return max(error.retry_after or 0, ceiling * random.SystemRandom().uniform(0.5, 1))
