"""A server on loopback that gives scripted answers, and keeps what it was sent."""

from __future__ import annotations

import asyncio
import json
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Self

from aiohttp import web

Handler = Callable[[web.Request], Awaitable[Any]]


class Received(NamedTuple):
    path: str
    headers: Mapping[str, str]
    peer: object
    body: Any


class Server:
    """An answer is JSON data, an aiohttp response, or an async function of the request."""

    url: str

    def __init__(self, *answers: object, tls: ssl.SSLContext | None = None) -> None:
        self.answers, self._tls = list(answers), tls
        self.requests: list[Received] = []

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls, backlog=512).start()
        self.url = f"http{'s' if self._tls else ''}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @property
    def bodies(self) -> list[Any]:
        return [request.body for request in self.requests]

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        peer = request.get_extra_info("peername")
        body = await request.json() if request.body_exists else None
        self.requests.append(Received(request.raw_path, request.headers, peer, body))
        if not self.answers:
            return status(400, {"error": {"message": "The stand-in has no answer left."}})
        answer = self.answers.pop(0)
        while callable(answer):
            answer = await answer(request)
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)


def status(code: int, body: object = None, **headers: str) -> web.Response:
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response(body or {"error": {"message": "no"}}, status=code, headers=headers)


def chunks(
    *pieces: str | bytes | float, kind: str = "text/event-stream", then: Handler | None = None
) -> Handler:
    """Writes each piece on its own. A number is a wait in seconds."""

    async def answer(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": kind})
        await response.prepare(request)
        for piece in pieces:
            if isinstance(piece, str | bytes):
                await response.write(piece if isinstance(piece, bytes) else piece.encode())
            else:
                await asyncio.sleep(piece)
        if then:
            await then(request)
        return response

    return answer


def sse(*documents: object, done: bool = True, then: Handler | None = None) -> Handler:
    """Server-sent events, ending in `[DONE]` if `done`."""
    events = [f"data: {json.dumps(document)}\n\n" for document in documents]
    return chunks(*events, *["data: [DONE]\n\n"] * done, then=then)


async def drop(request: web.Request) -> None:
    """Cuts the connection."""
    if request.transport:
        request.transport.abort()
    await stall(request)


async def stall(request: web.Request) -> None:
    """Never answers."""
    await asyncio.Event().wait()
