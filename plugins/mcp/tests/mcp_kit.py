"""What the MCP tests share."""

import asyncio
import subprocess
import sys
from pathlib import Path

from kit import agent, results

from thena_core import Thena
from thena_core.testing import ScriptedProvider, tool_call
from thena_mcp import MCP

HERE = Path(__file__).parent


class Journal:
    """The file where a server writes what happens to it."""

    def __init__(self, path):
        self.path = path
        path.write_text("")

    def count(self, line):
        return self.path.read_text().splitlines().count(line)

    def pids(self):
        return [line[4:] for line in self.path.read_text().splitlines() if line.startswith("pid ")]

    def living(self):
        ask = ["ps", "-o", "stat=", "-p", ",".join(self.pids())]
        assert self.pids()
        states = subprocess.run(ask, capture_output=True, text=True).stdout.split()
        return sum(not state.startswith("Z") for state in states)

    def command(self, *habits):
        return [sys.executable, "-S", str(HERE / "bare_server.py"), str(self.path), *habits]

    def server(self, *habits, **settings):
        return MCP(*self.command(*habits), **settings)


def app_with(*plugins, **options):
    return Thena(agent(), plugins=plugins, **options)


def calling(name, /, **arguments):
    return ScriptedProvider(tool_call(name, **arguments), "ok")


async def call(app, name, /, **arguments):
    """The message that the model reads after this call."""
    result = await app.run("go", provider=calling(name, **arguments))
    return results(result.state)[0]


async def offered(app, **options):
    model = ScriptedProvider("ok")
    await app.run("go", provider=model, **options)
    return {spec.name: spec for spec in model.requests[0].tools}


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)
