"""How children start, fail and come back."""

import asyncio
import json
import logging
import os
import signal
import traceback

import pytest
from kit import agent, results
from mcp_kit import app_with, call, calling, offered, until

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


async def test_a_result_loses_the_servers_keys_and_none_of_its_other_settings(journal):
    keys = {"API_TOKEN": "plain-words-nobody-masks", "DB": "db://me:long-enough-word@host/orders"}
    plain = {
        "PROJECT": "3f2b1c9e-1111-2222-3333-444455556666",
        "PGPASSWORD": "postgres",
        "GOOGLE_APPLICATION_CREDENTIALS": str(journal.path),
    }
    arguments = ["--api-key", "another-plain-word", "--folder", "quarterly-reports"]
    async with app_with(journal.server(*arguments, env=keys | plain)) as app:
        seen = json.loads((await call(app, "env")).text)
        said = await call(app, "echo", text="long-enough-word another-plain-word quarterly-reports")
    assert [seen[name] for name in keys] == ["[env API_TOKEN]", "[env DB]"]
    assert {name: seen[name] for name in plain} == plain
    assert json.loads(said.text)["text"] == "[env DB] [argument 5] quarterly-reports"


async def test_the_hosts_loggers_are_left_as_they_were(journal):
    def filtered():
        loggers = logging.root.manager.loggerDict
        return [name for name in loggers if getattr(loggers[name], "filters", None)]

    async with app_with(journal.server()) as app:
        await offered(app)
        assert "client" in filtered()
    assert not [name for name in filtered() if name.startswith(("mcp", "client"))]


async def test_a_childs_output_cannot_drive_the_terminal():
    async with app_with(MCP("sh", "-c", r"printf 'a\033[2J\r\nb' >&2")) as app:
        with pytest.raises(MCPError) as caught:
            await offered(app)
    assert str(caught.value).endswith("ended with:\na\\u001b[2J\nb")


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


async def test_text_cut_inside_a_character_still_arrives(journal):
    async with app_with(journal.server()) as app:
        assert (await call(app, "big", size=1, code=0xD83D)).text == "\\ud83d"


async def test_a_message_past_the_limit_is_refused(journal):
    async with app_with(journal.server()) as app:
        assert "outcome is unknown" in (await call(app, "big", size=65 * 2**20)).text
        assert (await call(app, "big", size=3)).text == "xxx"
