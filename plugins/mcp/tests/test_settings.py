import json
import traceback

import pytest
from mcp_kit import app_with, call, offered

from thena_core import ConfigError
from thena_mcp import MCP

KEY = "swordfish"


def entry(journal, **more):
    command, *args = journal.command()
    return {"command": command, "args": args, "allow": ["env"], **more}


async def test_the_option_takes_several_servers(journal):
    servers = {
        "one": entry(journal, type="stdio", autoApprove=[]),
        "my.two": entry(journal, env={"PORT": 80}),
        "three": entry(journal, prefix=""),
        "off": entry(journal, disabled=True),
    }
    async with app_with(mcp={"mcpServers": servers, "timeout": 30}) as app:
        assert list(await offered(app)) == ["one_env", "my_two_env", "env"]
        assert json.loads((await call(app, "my_two_env")).text)["PORT"] == "80"
        assert not await offered(app, mcp=False)
    assert len(journal.pids()) == 3


async def test_a_run_changes_the_apps_settings(journal):
    async with app_with(mcp=journal.server(allow=["echo"])) as app:
        assert list(await offered(app, mcp={"prefix": "p"})) == ["p_echo"]
    async with app_with(mcp=entry(journal)) as app:
        assert list(await offered(app, mcp={"allow": ["echo"]})) == ["echo"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_with_variables(journal, tmp_path, encoding):
    env = {"A": "é ${KEY}", "B": "${env:KEY}", "C": "${UNSET:-usual}"}
    document = {"theme": "dark", "mcpServers": {"s": entry(journal, env=env)}}
    path = tmp_path / "mcp.json"
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    async with app_with(MCP.from_file(path, variables={"KEY": KEY})) as app:
        seen = json.loads((await call(app, "s_env")).text)
    assert [seen[name] for name in "ABC"] == [f"é {KEY}", KEY, "usual"]
    with pytest.raises(ConfigError, match="needs the variable 'KEY'"):
        app_with(mcp=path)


def one(**settings):
    return {"mcpServers": {"s": settings}}


@pytest.mark.parametrize(
    ("option", "told"),
    [
        (True, "either a command"),
        ("missing.json", "Cannot read MCP servers from 'missing.json'"),
        (f"ftp://host/{KEY}", "url must look like"),
        ({"command": "a", "url": f"http://host/{KEY}"}, "either a command"),
        ({"command": "a", "headers": {"A": KEY}}, "headers is for a server with a url"),
        ({"url": "http://host", "headers": {"A": f"{KEY}\nB: c"}}, "one line"),
        ({"url": "http://host", "headers": {f"A: {KEY}": ""}}, "a name in headers"),
        ({"url": "http://host", "headers": f"A: {KEY}"}, "headers"),
        ({"command": "a", "args": f"--key {KEY}"}, "args"),
        ({"command": "a", "allow": "read"}, "allow"),
        ({"command": "a", "prefix": "a.b"}, "prefix takes"),
        ({"command": "a", "timeout": 0}, "above 0"),
        (one(command="a") | {"allow": ["read"]}, "put allow in a server's entry"),
        (one(command="a", args=KEY), "'s' is set up wrongly: args must be a list"),
        (one(command="a", env={"A": None}), r"env\['A'\] must be text"),
        (one(command="a", disabledTools=["rm"]), "'disabledTools' is no setting"),
        (one(command="a", disabled="false"), "true or false"),
        (one(url="http://host/sse", type="sse"), "streamable HTTP"),
        ({"mcpServers": {"s": f"npx {KEY}"}}, "mcpServers"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(option, told):
    with pytest.raises(ConfigError, match=told) as caught:
        app_with(mcp=option)
    assert KEY not in "".join(traceback.format_exception(caught.value))
