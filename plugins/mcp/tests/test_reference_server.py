"""The protocol's own reference server, which is built on the TypeScript SDK.

It is installed from npm. Anything that is missing is a failure, never a skip.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp_kit import app_with, call, offered

from thena_mcp import MCP

pytestmark = [pytest.mark.servers, pytest.mark.timeout(600)]
PACKAGE, VERSION = "@modelcontextprotocol/server-everything", "2026.8.31"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thena-test-mcp"


@pytest.fixture(scope="module")
def everything():
    installed = CACHE / f"installed-{VERSION}"
    if not installed.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(
            ["npm", "install", "--prefix", CACHE, *quiet, f"{PACKAGE}@{VERSION}"], check=True
        )
        installed.touch()
    return CACHE / "node_modules/.bin/mcp-server-everything"


async def test_each_kind_of_result(everything):
    async with app_with(MCP(everything, prefix="e")) as app:
        assert (await offered(app))["e_get-sum"].schema["required"] == ["a", "b"]
        assert "is 5" in (await call(app, "e_get-sum", a=2, b=3)).text
        assert (await call(app, "e_get-tiny-image")).content[1].data.startswith(b"\x89PNG")
        weather = await call(app, "e_get-structured-content", location="Chicago")
        assert "temperature" in json.loads(weather.text)
        assert "[Link to the resource demo://" in (await call(app, "e_get-resource-links")).text
        assert "[Resource demo://" in (await call(app, "e_get-resource-reference")).text
        wrong = await call(app, "e_get-structured-content", location="Atlantis")
    assert wrong.is_error
    assert "Chicago" in wrong.text


async def test_it_sees_no_secret_of_the_host(everything, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "1")
    async with app_with(MCP(everything, env={"GIVEN": "2"}, allow=["get-env"])) as app:
        seen = json.loads((await call(app, "get-env")).text)
    assert seen["GIVEN"] == "2"
    assert "HOST_SECRET" not in seen


async def test_it_goes_on_after_a_timeout(everything):
    async with app_with(MCP(everything, timeout=2)) as app:
        late = await call(app, "trigger-long-running-operation", duration=60, steps=1)
        assert "outcome is unknown" in late.text
        assert (await call(app, "echo", message="hi")).text == "Echo: hi"
