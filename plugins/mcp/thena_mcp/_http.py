"""Messages over streamable HTTP."""

from __future__ import annotations

import json
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from mcp.client import Transport
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from thena_mcp._wire import MAX_MESSAGE_BYTES, Wire

_BRIEF_SECONDS = 3
_NO_SESSION = re.compile(rb"session|not initialized", re.IGNORECASE)


class Refused(httpx2.RequestError):
    """An HTTP status in place of an answer. It reaches the caller as the SDK's error's cause."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status, self.session_is_gone = status, status in (400, 404)


class Http(Wire):
    @asynccontextmanager
    async def open(self) -> AsyncIterator[Transport]:
        url = self.server.url
        assert url
        route = _Route(self, url)
        async with httpx2.AsyncClient(
            transport=route,
            headers=self.server.headers,
            auth=(url.username, url.password) if url.userinfo else None,
            trust_env=False,
        ) as client:
            # The SDK follows no redirect to another origin. It sends no request twice.
            yield streamable_http_client(
                str(route.stand_in),
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            )


class _Route(httpx2.AsyncHTTPTransport):
    """Only this knows the whole URL: the SDK and httpx write theirs to the host's log."""

    def __init__(self, wire: Http, url: httpx2.URL) -> None:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        super().__init__(verify=_trusted(wire.server.ca_file), trust_env=False, limits=limits)
        self._wire, self._url = wire, url.copy_with(userinfo=b"")
        self.stand_in = self._url.copy_with(raw_path=b"/-hidden-", fragment=None)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = self._url if request.url == self.stand_in else request.url
        limits = httpx2.Timeout(self._patience(request, await request.aread())).as_dict()
        response = await super().handle_async_request(
            httpx2.Request(
                request.method,
                url,
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "timeout": limits},
            )
        )
        if response.has_redirect_location:
            response.headers["location"] = str(url.join(response.headers["location"]))
        if request.method == "POST" and not self._wire.greeted:
            # The SDK must see this refusal, to try the older handshake.
            self._wire.status = _status(response) if response.is_error else ""
        elif request.method == "POST" and response.is_error:
            await self._refuse(response, in_session=MCP_SESSION_ID in request.headers)
        return response

    def _patience(self, request: httpx2.Request, body: bytes) -> float | None:
        message, server = json.loads(body or "{}"), self._wire.server
        if request.method == "GET" or message.get("method") == "subscriptions/listen":
            return None
        if self._wire.greeted and "id" not in message:
            return _BRIEF_SECONDS  # Later requests, or closing, wait behind it.
        # Past the caller's own limit: this only frees a connection that nobody waits on.
        return max(server.timeout, server.connect_timeout) + _BRIEF_SECONDS

    async def _refuse(self, response: httpx2.Response, *, in_session: bool) -> None:
        status = response.status_code
        if status in (400, 404):
            # The specification has 404 for an unknown session, but many servers answer 400.
            if not (in_session and (status == 404 or _NO_SESSION.search(await response.aread()))):
                return  # The protocol's own errors come with these.
            self._wire.ended.set()
        await response.aclose()
        raise Refused(_status(response), status)


def _trusted(ca_file: str | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError as error:
        raise OSError(f"its ca_file {ca_file!r} cannot be read ({error.strerror})") from None


def _status(response: httpx2.Response) -> str:
    status = response.status_code
    return f"it answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
