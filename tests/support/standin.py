"""What the providers' tests need besides `thena_http.testing`."""

import socket

from aiohttp import web

from thena_core import Message, Request, Resources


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
