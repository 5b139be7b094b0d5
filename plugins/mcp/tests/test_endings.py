"""However a run or its host ends, nothing hangs and nothing is left."""

import asyncio
import gc
import signal
import subprocess
import sys

import pytest
from mcp_kit import Journal, app_with, calling, offered, until

from thena_mcp import MCP, MCPError


# anyio warns of a task of the SDK's that `asyncio.run` cancels before its first step.
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_ending_at_any_moment_leaves_nothing(journal, web, transport):
    server = journal.server() if transport == "stdio" else MCP(url=f"{web.url}/old/mcp")

    async def interrupt(steps, close):
        app = app_with(server)
        run = app.start("go", provider=calling("stall"))
        for _ in range(steps):
            await asyncio.sleep(0)
        if close:  # Or else `asyncio.run` cancels every task at once.
            await app.aclose()
            assert (await run).status == "cancelled"
            assert len(asyncio.all_tasks()) == 1

    for steps in (0, 2, 3, 4, 5, 6, 8, 12, 20, 50, 300):
        asyncio.run(interrupt(steps, close=True))
        asyncio.run(interrupt(steps, close=False))
    gc.collect()  # Whatever was left open warns now.
    assert not (journal.pids() and journal.living())


HOST = """
import asyncio, signal, sys
from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider, tool_call
from thena_mcp import MCP

signal.signal(signal.SIGINT, signal.default_int_handler)
way, tool, *command = sys.argv[1:]
app = Thena(Agent("a", provider=ScriptedProvider(tool_call(tool), "ok")), plugins=[MCP(*command)])
try:
    app.run_sync("go") if way == "sync" else asyncio.run(app.run("go"))
except KeyboardInterrupt:
    print("interrupted")
"""


async def after_close(journal):
    async with app_with(journal.server("stubborn", "parent")) as app:
        run = app.start("go", provider=calling("stall"))
        await until(lambda: journal.count("stall"))
    assert (await run).status == "cancelled"


async def after_a_connect_timeout(journal):
    async with app_with(journal.server("stubborn", "parent", "mute", connect_timeout=1)) as app:
        with pytest.raises(MCPError, match="not ready within connect_timeout=1 s"):
            await offered(app)


async def after_closing_while_it_connects(journal):
    async with app_with(journal.server("stubborn", "parent", "mute")) as app:
        app.start("go")
        await until(lambda: len(journal.pids()) == 2)


def after_a_host(way, ending=None):
    async def scenario(journal):
        command = journal.command("stubborn", "parent", "garbled")
        host = await asyncio.create_subprocess_exec(
            *[sys.executable, "-Werror", "-c", HOST, way, "stall" if ending else "echo", *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if ending:
            await until(lambda: journal.count("stall"))
            host.send_signal(ending)
        assert (await host.communicate())[0] == (b"interrupted\n" * (ending == signal.SIGINT))
        if ending == signal.SIGKILL:
            await until(lambda: not journal.living())

    return scenario


async def test_a_stubborn_child_and_its_child_are_never_left_behind(tmp_path):
    """All at once, as each waits for the child to leave by itself first."""
    scenarios = {
        "close": after_close,
        "timeout": after_a_connect_timeout,
        "connecting": after_closing_while_it_connects,
        "never closed": after_a_host("sync"),
        "Ctrl-C": after_a_host("async", signal.SIGINT),
        "kill -9": after_a_host("sync", signal.SIGKILL),
    }

    async def left_by(name):
        await scenarios[name](journal := Journal(tmp_path / name))
        return name, journal.living()

    assert dict(await asyncio.gather(*map(left_by, scenarios))) == dict.fromkeys(scenarios, 0)
