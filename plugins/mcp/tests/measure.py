"""Prints the CPU time that MCP calls and tool lists cost the host. Run it with Python."""

import asyncio
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider, tool_call
from thena_mcp import MCP

HERE = Path(__file__).parent
TURNS, ROUNDS = 50, 15


def script(name):
    return ScriptedProvider(*[tool_call(name, text="hi") for _ in range(TURNS)], "Done.")


def app_with(*plugins, tools=()):
    return Thena(Agent("a", provider=ScriptedProvider(), tools=tools), plugins=plugins)


async def compare(title, **cases):
    """The cases take turns, so that a busy machine slows them alike."""
    times = {name: [] for name in cases}
    for _ in range(1 + ROUNDS):
        for name, case in cases.items():
            start = time.process_time()
            await case()
            times[name].append((time.process_time() - start) / TURNS * 1e6)
    print(title, {name: f"{statistics.median(each[1:]):.0f} µs" for name, each in times.items()})


async def calls(title, server, address):
    async with (
        app_with(server) as app,
        Client(address, validate_tool_results=False) as client,
    ):
        await client.list_tools()

        async def bare():
            for _ in range(TURNS):
                await client.call_tool("echo", {"text": "hi"})

        async def start():
            await app.start("go", provider=script("echo"))

        await compare(
            f"One call over {title}, with Thena's whole turn:",
            sdk=bare,
            run=lambda: app.run("go", provider=script("echo")),
            start=start,
            run_sync=lambda: asyncio.to_thread(app.run_sync, "go", provider=script("echo")),
        )


async def lists(journal):
    async def local(text: str) -> str:
        return text

    def listing(count):
        names = json.dumps([f"tool_{number}" for number in range(count)])
        server = MCP(sys.executable, HERE / "bare_server.py", journal, env={"TOOLS": names})
        return app_with(server, tools=[local])

    async with app_with(tools=[local]) as none, listing(10) as ten, listing(500) as many:
        await compare(
            "One turn that calls a local tool, by MCP tools on offer:",
            **{
                name: lambda app=app: app.run("go", provider=script("local"))
                for name, app in {"0": none, "10": ten, "500": many}.items()
            },
        )


async def main(journal):
    python, *arguments = command = [sys.executable, str(HERE / "sdk_server.py"), journal]
    await calls("stdio", MCP(*command), StdioServerParameters(command=python, args=arguments))
    with subprocess.Popen([*command, "http"], stdout=subprocess.PIPE, process_group=0) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/new/mcp"
            await calls("HTTP", MCP(url=url), url)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    await lists(journal)


with tempfile.NamedTemporaryFile() as file:
    asyncio.run(main(file.name))
