"""Whole programs with open connections end without a warning."""

import asyncio
import sys

import pytest

from thena_http.testing import Server

ANSWER = {"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}
PRELUDE = """
import asyncio, sys
from thena_core import Agent, Thena
def make():
    return Thena(Agent("a", provider="openai:m"), openai={"base_url": sys.argv[1]})
app = make()
async def inside_a_loop():
    app.run_sync("a")
    await app.run("b")
"""


@pytest.mark.parametrize(
    "program",
    [
        "app.run_sync('a'); app.run_sync('b')",
        "asyncio.run(app.run('a')); asyncio.run(app.run('b'))",
        "asyncio.run(inside_a_loop())",
        "make().run_sync('a'); asyncio.run(make().run('b'))",
    ],
)
async def test_an_app_that_is_never_closed_leaves_no_connection_behind(program):
    async with Server(ANSWER, ANSWER) as server:
        command = [sys.executable, "-W", "error", "-c", PRELUDE + program, server.url]
        process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
        complaints = (await process.communicate())[1].decode().splitlines()
    assert complaints == []
    assert (process.returncode, len(server.requests)) == (0, 2)
