import asyncio
import json
import logging
import ssl
import traceback

import httpx2
import pytest
import trustme
from mcp_kit import app_with, call, offered, until
from standin import closed_port

from thena_mcp import MCP, MCPError

KEY = "plain-words-nobody-masks"


@pytest.fixture
async def bystander():
    """A listener that nothing should reach."""
    visits = []

    def visit(_, writer):
        visits.append(writer)
        writer.close()

    async with await asyncio.start_server(visit, "127.0.0.1") as server:
        yield server.sockets[0].getsockname()[1], visits


async def test_keys_reach_the_server_and_no_log(web, caplog):
    caplog.set_level(logging.INFO)
    url = web.url.replace("//", f"//me:{KEY}@") + f"/old/{KEY}?key={KEY}"
    server = MCP(url=url, headers={"X-Key": f"{KEY}\n"})
    async with app_with(server) as app:
        seen = json.loads((await call(app, "headers")).text)
    label = "[part of the URL]"  # It stands where the server has repeated the exact value.
    assert (seen["x-key"], seen["query"]) == (label, f"key={label}")
    assert seen["authorization"] == f"Basic {label}"
    assert "HTTP Request" in caplog.text
    assert KEY not in caplog.text + repr(server)


async def test_a_key_that_an_error_repeats_is_taken_out(web):
    server = MCP(url=f"{web.url}/new/mcp", headers={"Authorization": f"Bearer {KEY}"})
    async with app_with(server) as app:
        refused = await call(app, "refuse", text=f"Bad {KEY}")
        failed = await call(app, "give", content=[{"type": "text", "text": KEY}], isError=True)
    assert refused.text.endswith("Bad [header Authorization].")
    assert failed.text == "[header Authorization]"


async def test_a_redirect_is_followed_within_the_origin_only(web, bystander):
    port, visits = bystander
    async with app_with(MCP(url=f"{web.url}/moved/mcp")) as app:
        assert not (await call(app, "echo")).is_error
    async with app_with(MCP(url=f"{web.url}/away/{port}/{KEY}", headers={"X-Key": KEY})) as app:
        with pytest.raises(MCPError, match="not followed") as caught:
            await offered(app)
    assert KEY not in str(caught.value)
    assert not visits


async def test_a_certificate_is_checked(tmp_path):
    async def refuse(reader, writer):
        await reader.readuntil(b'"params"')
        writer.write(b"HTTP/1.1 402 Pay\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        writer.close()

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(pem := tmp_path / "ca.pem")
    outcomes = {None: "CERTIFICATE_VERIFY_FAILED", "none.pem": "cannot be read", pem: "HTTP 402"}
    async with await asyncio.start_server(refuse, "127.0.0.1", ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for ca_file, told in outcomes.items():
            async with app_with(MCP(url=url, ca_file=ca_file)) as app:
                with pytest.raises(MCPError, match=told):
                    await offered(app)


async def test_proxy_variables_are_not_read(web, bystander, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{bystander[0]}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    async with app_with(MCP(url=f"{web.url}/new/mcp")) as app:
        assert not (await call(app, "echo")).is_error
    assert not bystander[1]


@pytest.mark.parametrize("status", ["401 Unauthorized", "404 Not Found", "503", None])
async def test_a_failure_to_connect_says_why_without_the_key(web, status):
    url = f"{web.url}/status/{status[:3]}" if status else f"{closed_port()}/mcp"
    async with app_with(MCP(url=f"{url}?key={KEY}")) as app:
        with pytest.raises(MCPError, match=f"HTTP {status}" if status else "attempts") as caught:
            await offered(app)
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(("status", "told"), [(429, "did not run"), (504, "outcome is unknown")])
async def test_a_gateways_status_says_whether_the_call_ran(web, status, told):
    async with app_with(MCP(url=f"{web.url}/calls/{status}")) as app:
        answer = await call(app, "echo")
    assert f"HTTP {status}" in answer.text
    assert told in answer.text


@pytest.mark.parametrize("status", [404, 400])
async def test_an_expired_session_is_replaced_and_each_call_runs_once(web, status):
    async with (
        app_with(MCP(url=f"{web.url}/old/{status}")) as app,
        httpx2.AsyncClient(trust_env=False) as client,
    ):
        first = json.loads((await call(app, "headers")).text)["mcp-session-id"]
        ended = await client.delete(f"{web.url}/old/mcp", headers={"mcp-session-id": first})
        assert ended.is_success
        answers = await asyncio.gather(*(call(app, "headers") for _ in range(10)))
    sessions = {json.loads(answer.text)["mcp-session-id"] for answer in answers}
    assert len(sessions - {first}) == len(sessions) == 1
    assert web.journal.count("headers") == 11


@pytest.mark.parametrize("era", ["new", "old"])
async def test_a_timeout_reaches_the_server(web, era):
    async with app_with(MCP(url=f"{web.url}/{era}/mcp", timeout=0.3)) as app:
        answer = await call(app, "stall")
        async with asyncio.timeout(60):
            while not web.journal.count("cancelled"):  # A busy server may not have begun in time.
                await asyncio.sleep(0.05)
                if not web.journal.count("cancelled"):
                    await call(app, "stall")
    assert "timed out after 0.3 s" in answer.text
    assert "outcome is unknown" in answer.text


async def test_a_silent_server_runs_into_the_connect_timeout():
    async def ignore(reader, writer):
        waiting.add(writer)
        await reader.read()
        writer.close()
        waiting.remove(writer)

    waiting = set()
    async with await asyncio.start_server(ignore, "127.0.0.1") as silent:
        url = f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        async with app_with(MCP(url=url, connect_timeout=0.5)) as app:
            with pytest.raises(MCPError, match="connect_timeout=0.5 s"):
                await offered(app)
            await until(lambda: not waiting)
