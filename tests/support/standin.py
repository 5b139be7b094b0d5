"""A server on loopback that gives scripted answers, and keeps what it was sent."""

import asyncio
import json
import socket
from types import SimpleNamespace

from aiohttp import web

from thena_core import Message, Request, Resources


class Server:
    """An answer is JSON data, a response, or an async function of the request."""

    def __init__(self, *answers, tls=None):
        self.answers, self.requests, self._tls = list(answers), [], tls

    async def __aenter__(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls, backlog=512).start()
        self.url = f"http{'s' if self._tls else ''}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    async def _handle(self, request):
        self.requests.append(
            SimpleNamespace(
                path=request.raw_path,
                headers=request.headers,
                peer=request.transport.get_extra_info("peername"),
                body=await request.json(),
            )
        )
        answer = self.answers.pop(0)
        if callable(answer):
            answer = await answer(request)
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)


def status(code, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response(body or {"error": {"message": "no"}}, status=code, headers=headers)


def chunks(*pieces, kind="text/event-stream", then=None):
    """Writes each piece on its own. A number is a wait in seconds."""

    async def answer(request):
        response = web.StreamResponse(headers={"content-type": kind})
        await response.prepare(request)
        for piece in pieces:
            if isinstance(piece, float):
                await asyncio.sleep(piece)
            else:
                await response.write(piece if isinstance(piece, bytes) else piece.encode())
        if then:
            await then(request)
        return response

    return answer


def sse(*documents, done=True, then=None):
    events = [f"data: {json.dumps(document)}\n\n" for document in documents]
    return chunks(*events, *["data: [DONE]\n\n"] * done, then=then)


async def drop(request):
    request.transport.abort()
    await asyncio.Event().wait()


async def stall(request):
    await asyncio.Event().wait()


def replay(recording):
    headers = {"content-type": recording["type"]}
    return web.Response(
        status=recording["status"], headers=headers, body=recording["body"].encode()
    )


def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{unused.getsockname()[1]}"


async def chat(provider, *messages, **fields):
    """One call straight to a provider."""
    async with Resources() as resources:
        messages = messages or [Message(role="user", content="hi")]
        return await provider.chat(Request(messages=messages, resources=resources, **fields))
