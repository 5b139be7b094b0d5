"""How children start, fail and end."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import traceback

import pytest
from kit import agent, results
from mcp_kit import Journal, app_with, call, calling, offered, until

from thena_core import Thena, Workflow
from thena_mcp import MCP, MCPError


async def test_a_hundred_runs_start_one_child(journal):
    async with app_with(journal.server()) as app:
        answers = await asyncio.gather(*(call(app, "echo", n=n) for n in range(100)))
    assert [json.loads(answer.text)["n"] for answer in answers] == list(range(100))
    assert (len(journal.pids()), journal.count("list"), journal.count("input closed")) == (1, 1, 1)
    assert not journal.living()


async def test_a_runs_server_ends_with_the_run(journal):
    server = journal.server()
    async with app_with() as app:
        for _ in range(2):
            assert "echo" in await offered(app, plugins=[server])
            assert not journal.living()
        assert not await offered(app)


async def test_an_agents_server_is_its_own_and_lives_with_the_app(journal):
    first, second = agent("a", "a", plugins=[journal.server()]), agent("b", "b", name="other")
    async with Thena(Workflow("both", first, second)) as app:
        await app.run("go")
        await app.run("go")
        assert journal.living() == len(journal.pids()) == 1
    assert first.provider.requests[0].tools
    assert not second.provider.requests[0].tools
    assert not journal.living()


async def test_two_apps_share_nothing_and_close_in_any_order(journal):
    server = journal.server()
    first, second = app_with(server), app_with(server)
    await offered(first)
    await asyncio.create_task(offered(second))
    assert journal.living() == 2
    await asyncio.create_task(first.aclose())
    assert journal.living() == 1
    assert not (await call(second, "echo")).is_error
    await second.aclose()
    assert not journal.living()


def test_one_app_serves_two_loops_and_run_sync(journal):
    with app_with(journal.server()) as app:
        for _ in range(2):
            assert not asyncio.run(call(app, "echo")).is_error
            assert not journal.living()
        assert not results(app.run_sync("go", provider=calling("echo")).state)[0].is_error
    assert not journal.living()


async def test_a_child_gets_env_and_none_of_the_hosts_secrets(journal, monkeypatch, tmp_path):
    monkeypatch.setenv("HOST_SECRET", "1")
    async with app_with(journal.server(env={"GIVEN": "2"}, cwd=tmp_path)) as app:
        seen = json.loads((await call(app, "env")).text)
    assert (seen["GIVEN"], seen["PATH"]) == ("2", os.environ["PATH"])
    assert os.path.samefile(seen["cwd"], tmp_path)
    assert "HOST_SECRET" not in seen


async def test_noise_is_neither_printed_nor_in_the_way(journal, capfd):
    async with app_with(journal.server("noisy")) as app:
        assert not (await call(app, "echo")).is_error
    assert capfd.readouterr() == ("", "")


async def test_a_server_that_exits_when_asked_for_its_versions_still_works(journal):
    async with app_with(journal.server("strict")) as app:
        assert not (await call(app, "echo")).is_error


async def test_a_failed_start_is_explained_without_secrets():
    token = "ghp_" + "a1B2" * 9
    script = f'echo old news; yes | head -c 300000 >&2; echo "$DB $1 {token}" | cut -d: -f3- >&2'
    env = {"DB": "db://me:hunter2@host"}
    server = MCP(
        "sh", "-c", 'eval "$RUN"; exit 7', "sh", "--key=swordfish", env=env | {"RUN": script}
    )
    async with app_with(server) as app:
        with pytest.raises(
            MCPError, match="'sh' failed to connect: it exited with code 7"
        ) as caught:
            await offered(app)
    assert "[env DB]@host [argument 4]" in str(caught.value)
    assert len(str(caught.value)) < 2200
    shown = "".join(traceback.format_exception(caught.value)) + repr(server)
    assert not any(secret in shown for secret in ("hunter2", "swordfish", token))


@pytest.mark.parametrize(
    ("server", "told"),
    [
        (MCP("no-such-program"), "cannot run 'no-such-program'.*Install it"),
        (MCP("no-such-program --key swordfish"), "cannot run 'no-such-program'.*argument apart"),
        (MCP("sh", cwd="no-such-folder"), "cwd 'no-such-folder' is not a folder"),
    ],
)
async def test_what_cannot_start_says_why(server, told):
    async with app_with(server) as app:
        with pytest.raises(MCPError, match=told) as caught:
            await offered(app)
    assert "swordfish" not in str(caught.value) + repr(server)


async def test_a_timeout_is_told_to_the_server_and_the_model(journal):
    async with app_with(journal.server(timeout=0.1)) as app:
        assert "outcome is unknown" in (await call(app, "stall")).text
        await until(lambda: journal.count("cancelled"))


async def test_a_death_is_noticed_although_a_grandchild_holds_the_pipe(journal):
    async with app_with(journal.server("parent")) as app:
        assert "outcome is unknown" in (await call(app, "die")).text
        await until(lambda: not journal.living())
        notes = []
        async with asyncio.timeout(60):
            while not notes:
                run = app.start("go", provider=calling("echo"))
                notes = [event.notes["mcp"] async for event in run.events() if "mcp" in event.notes]
        assert not results((await run).state)[0].is_error
    assert "exited with code 3" in notes[0]
    assert "Out of luck." in notes[0]
    assert not journal.living()


async def test_a_server_that_dies_between_calls_costs_no_call(journal):
    async with app_with(journal.server()) as app:
        await offered(app)
        os.kill(int(journal.pids()[0]), signal.SIGKILL)
        await until(lambda: not journal.living())
        assert not (await call(app, "echo")).is_error


async def test_a_server_that_cannot_come_back_fails_the_call_and_not_the_run(journal, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    async with app_with(journal.server(cwd=folder)) as app:
        await call(app, "die")
        folder.rmdir()
        assert "did not run" in (await call(app, "echo")).text
        folder.mkdir()
        assert not (await call(app, "echo")).is_error


async def test_a_message_past_the_limit_is_refused(journal):
    async with app_with(journal.server()) as app:
        assert "outcome is unknown" in (await call(app, "big", size=65 * 2**20)).text
        assert (await call(app, "big", size=3)).text == "xxx"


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
