"""Names, the allow-list, and lists that change or never end."""

import json

import pytest
from kit import agent, results
from mcp_kit import app_with, call, offered

from thena_core import ConfigError, Thena, Tool
from thena_core.testing import ScriptedProvider, tool_call
from thena_mcp import MCPError


async def test_each_tool_gets_a_name_of_its_own_that_servers_take(journal):
    own = ["a.b", "a/b", "a_b", "x" * 70 + "1", "x" * 70 + "2", "größe", "plain"]
    async with app_with(journal.server(env={"TOOLS": json.dumps(own)}, prefix="p")) as app:
        names = list(await offered(app))
        assert [json.loads((await call(app, name)).text)["tool"] for name in names] == own
    assert (names[2], names[5], names[6]) == ("p_a_b", "p_gr__e", "p_plain")


async def test_a_name_never_passes_to_another_tool(journal):
    async with app_with(journal.server(env={"TOOLS": '["a.b", "set_tools"]'})) as app:
        await call(app, "set_tools", names=["a_b", "a.b"])
        assert len(await offered(app)) == 2
        assert json.loads((await call(app, "a_b")).text)["tool"] == "a.b"


async def test_a_clash_is_an_error_that_names_the_fix(journal):
    mine = Tool("echo", "", {}, print)
    async with Thena(agent(tools=[mine]), plugins=[journal.server()]) as app:
        with pytest.raises(ConfigError, match="offers 'echo'.*prefix="):
            await app.run("go")
    async with app_with(journal.server(), journal.server()) as app:
        with pytest.raises(ConfigError, match="prefix="):
            await offered(app)
    async with app_with(journal.server(prefix="a"), journal.server(prefix="b-")) as app:
        assert {"a_echo", "b-echo"} < set(await offered(app))


async def test_the_allow_list_holds_after_a_change(journal):
    model = ScriptedProvider(
        tool_call("env"),
        tool_call("set_tools", names=["env", "new", "set_tools"]),
        [tool_call("env"), tool_call("new"), tool_call("echo")],
        "ok",
    )
    async with app_with(journal.server(allow=["echo", "set_tools"])) as app:
        result = await app.run("go", provider=model)
    assert [each.is_error for each in results(result.state)] == [True, False, True, True, True]
    assert [spec.name for spec in model.requests[-1].tools] == ["set_tools"]
    assert [journal.count(line) for line in ("env", "new", "echo", "list")] == [0, 0, 0, 2]


async def test_an_empty_allow_list_allows_nothing(journal):
    async with app_with(journal.server(allow=[])) as app:
        assert not await offered(app)


async def test_an_allowed_name_that_the_server_lacks_is_an_error_on_every_run(journal):
    async with app_with(journal.server(allow=["ecko"])) as app:
        for _ in range(2):
            with pytest.raises(ConfigError, match="no tool 'ecko'.*'echo'"):
                await offered(app)


async def test_a_tool_that_a_restarted_server_lacks_is_not_sent(journal):
    async with app_with(journal.server()) as app:
        await call(app, "set_tools", names=["die", "brief"])
        await call(app, "die")
        assert "no longer has this tool" in (await call(app, "brief")).text
        assert "echo" in await offered(app)
    assert not journal.count("brief")


@pytest.mark.parametrize(("habit", "why"), [("circle", "repeats"), ("endless", "has over 1000")])
async def test_a_list_that_never_ends_is_refused(journal, habit, why):
    async with app_with(journal.server(habit, env={"TOOLS": "[]"})) as app:
        with pytest.raises(MCPError, match=f"never ends: it {why}"):
            await offered(app)


async def test_a_schema_without_properties_gets_empty_ones(journal):
    async with app_with(journal.server()) as app:
        assert (await offered(app))["echo"].schema["properties"] == {}
