"""Replies past the stated limits are refused by a process that has little memory."""

import asyncio
import itertools
import json
import sys
import zlib

import pytest
from aiohttp import web

from thena_http.testing import Server

PROGRAM = """
import gc, resource, sys
from thena_core import Agent, Thena, ThenaError
from thena_openai import OpenAI

resource.setrlimit(resource.RLIMIT_DATA, [500_000_000] * 2)
gc.disable()  # What was refused must be let go at once, and not when the collector next runs.
async def take(value): sys.exit("The tool ran.")
model = OpenAI("m", base_url=sys.argv[1])
agent = Agent("a", provider=model, tools=[take], output=list, max_fails=1)
with Thena(agent, http={"retries": 0}) as app:
    while sys.stdin.readline():
        try:
            print(app.run_sync("go", observe=True).output, flush=True)
        except ThenaError as error:
            print(type(error).__name__, str(error)[:300], flush=True)
"""
DEEP = "[" * 1_000_000 + "]" * 1_000_000
MEGABYTE = b"x" * 2**20


def endless(kind, first, piece, gzip=False):
    async def answer(request):
        headers = {"content-type": kind} | ({"content-encoding": "gzip"} if gzip else {})
        response, packer = web.StreamResponse(headers=headers), zlib.compressobj(1, wbits=31)
        await response.prepare(request)
        for part in itertools.chain([first], itertools.repeat(piece)):
            await response.write(packer.compress(part) + packer.flush(2) if gzip else part)
            await asyncio.sleep(0)

    return answer


def saying(**message):
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


def calling(arguments):
    return saying(tool_calls=[{"function": {"name": "take", "arguments": arguments}}])


def delta(**fields):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": fields}]}).encode()


CASES = [
    (endless("application/json", b'{"a": "', MEGABYTE), "max_reply_bytes"),
    (endless("application/json", b'{"a": "', MEGABYTE, gzip=True), "max_reply_bytes"),
    (endless("text/event-stream", b"data: ", MEGABYTE), "max_reply_bytes"),
    (endless("application/x-ndjson", b"", MEGABYTE), "max_reply_bytes"),
    (endless("text/event-stream", b"", delta(content="x" * 2**16)), "max_reply_bytes"),
    (endless("text/event-stream", b"", b"data: x\n" * 2**17), "max_reply_bytes"),
    (web.Response(text=f'{{"a": {DEEP}}}', content_type="application/json"), "HttpError"),
    (calling(f'{{"value": {DEEP}}}'), "64 levels"),
    (calling(f'{{"value": {"9" * 1_000_000}}}'), "not valid JSON"),
    (saying(content=DEEP), "64 levels"),
    (
        saying(content=f'<tool_call>{{"name": "take", "arguments": {{"value": {DEEP}}}}}'),
        "LimitError",
    ),
    (saying(content="<think></think>" * 200_000), "LimitError"),
    (saying(content="`<tool_call>" * 200_000), "LimitError"),
]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux holds a process to RLIMIT_DATA.")
async def test_each_is_a_typed_error_that_names_the_limit():
    async with Server(*[answer for answer, _ in CASES]) as server:
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-c", PROGRAM, server.url, **pipes
        )
        said, _ = await child.communicate(b"\n" * len(CASES))
    lines = said.decode().splitlines()
    assert [
        (expected, line)
        for line, (_, expected) in zip(lines, CASES, strict=True)
        if expected not in line
    ] == []
