"""What the server answers, and to whom: the page, and a WebSocket that keeps it up to date."""

from __future__ import annotations

import asyncio
import hmac
import math
import socket
import time
from contextlib import suppress

from aiohttp import WSMsgType, web

from thena_live._store import Store
from thena_live._viewer import Viewer
from thena_report.shared import encode, render

_TICK_SECONDS = 0.1
_HEARTBEAT_SECONDS = 2
_FAREWELL_SECONDS = 1

# The page itself carries the rest of its policy, with the hashes of its script and style.
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Site:
    def __init__(self, port: int, token: str, store: Store, stopping: asyncio.Future[None]) -> None:
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self._token, self._store, self._stopping = token.encode(), store, stopping
        self._page = render("live.html", "thena_live")
        self._silent_since: dict[int, float] = {}  # For each page. Infinity while it owes nothing.

    async def serve(self, listener: socket.socket) -> None:
        server = web.Server(self._answer, access_log=None)  # A log would hold the token.
        runner = web.ServerRunner(server, shutdown_timeout=_TICK_SECONDS)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            await self._stopping
            await self._let_pages_catch_up()
        finally:
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()  # Closing would wait for a stalled reader.
            await runner.cleanup()

    async def _let_pages_catch_up(self) -> None:
        """So that they show how the runs ended. One that has stalled is not waited for."""
        began = time.monotonic()
        while self._silent_since:
            latest = min(began, max(self._silent_since.values()))
            if time.monotonic() > latest + _FAREWELL_SECONDS:
                break
            await asyncio.sleep(0.005)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        host = request.headers.get("Host")
        own_origin = f"http://{host}"
        if host not in self._hosts or request.headers.get("Origin", own_origin) != own_origin:
            return _refusal(403, "The live view answers only its own page, at 127.0.0.1.")
        given = request.query.get("token", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._token):
            return _refusal(403, "The token is missing or old. Open the address that was printed.")
        if request.path == "/":
            return web.Response(body=self._page, content_type="text/html", headers=_HEADERS)
        channel = web.WebSocketResponse(compress=False, max_msg_size=1024)
        if request.path != "/updates" or not channel.can_prepare(request):
            return _refusal(404, "There is no such page.")
        self._silent_since[id(channel)] = math.inf
        try:
            with suppress(ConnectionError):
                await channel.prepare(request)
                await self._keep_up_to_date(channel)
        finally:
            del self._silent_since[id(channel)]
        return channel

    async def _keep_up_to_date(self, channel: web.WebSocketResponse) -> None:
        """A page answers each update before it gets the next, so nothing queues for a slow one."""
        viewer, sent = Viewer(self._store), -math.inf
        while True:
            stopping = self._stopping.done()
            update = viewer.update()
            update["last"] = stopping and not update["more"]
            if update["runs"] or stopping or time.monotonic() > sent + _HEARTBEAT_SECONDS:
                self._silent_since[id(channel)] = sent = time.monotonic()
                await channel.send_frame(encode(update), WSMsgType.TEXT)
                if (await channel.receive()).type is not WSMsgType.TEXT or update["last"]:
                    await channel.close()
                    return
                self._silent_since[id(channel)] = math.inf
            if not update["more"]:
                # Looking, and not being woken, costs the run's own loop nothing.
                await asyncio.wait([self._stopping], timeout=_TICK_SECONDS)


def _refusal(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text, headers=_HEADERS)
