"""The same behaviour over stdio, over HTTP, and over HTTP with the sessions of 2025."""

import asyncio
import base64
import json
import sys

import pytest
from kit import results
from mcp_kit import HERE, Journal, app_with, call, calling, offered, until
from pytest_asyncio import fixture

from thena_core import Image
from thena_core.testing import ScriptedProvider, tool_call
from thena_mcp import MCP

pytestmark = pytest.mark.asyncio(loop_scope="module")
DATA = base64.b64encode(b"bytes").decode()
PNG = {"type": "image", "data": DATA, "mimeType": "image/png"}


@fixture(scope="module", loop_scope="module", params=["stdio", "new", "old"])
async def served(request, http_server, tmp_path_factory):
    if request.param == "stdio":
        journal = Journal(tmp_path_factory.mktemp("mcp") / "journal")
        server = MCP(sys.executable, HERE / "sdk_server.py", journal.path)
    else:
        journal, server = Journal(http_server[1]), MCP(f"{http_server[0]}/{request.param}/mcp")
    async with app_with(server) as app:
        yield app, journal


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


async def test_runs_that_start_together_share_one_listing(served):
    app, journal = served
    answers = await asyncio.gather(*(call(app, "echo", text=str(n)) for n in range(30)))
    assert [json.loads(answer.text)["text"] for answer in answers] == list(map(str, range(30)))
    assert (journal.count("list"), journal.count("echo")) == (1, 30)


async def test_every_page_is_offered_with_whole_schemas(served):
    tools = await offered(served[0])
    assert len(tools) == 9
    assert tools["echo"].schema == {
        "type": "object",
        "properties": {"text": {"type": "string", "minLength": 1}, "at": {"$ref": "#/$defs/Point"}},
        "$defs": {"Point": {"type": "array", "items": {"type": "number"}}},
        "additionalProperties": True,
        "x-vendor": 1,
    }


async def test_arguments_arrive_as_written_under_the_servers_own_name(served):
    sent = {"ctx": 1, "self": None, "arguments": "é\n", "a-b": [1.5]}
    answer = await call(served[0], "dotted_name", **sent)
    assert json.loads(answer.text) == {"tool": "dotted.name", **sent}


@pytest.mark.parametrize(
    ("content", "structured", "read"),
    [
        ([text("a"), text("b")], None, "a\nb"),
        ([], None, "[No content.]"),
        ([text("a"), PNG], None, ("a", Image(b"bytes"))),
        ([], {"n": 1}, '{"n": 1}'),
        ([text('{\n"n": 1}')], {"n": 1}, '{\n"n": 1}'),
        ([text("5")], {"result": 5}, "5"),
        ([text("1"), text("2")], {"result": [1, 2]}, "1\n2"),
        ([text("Found.")], {"n": 1}, 'Found.\n{"n": 1}'),
        ([PNG], {"data": DATA}, (Image(b"bytes"), '{"data": "[the data above]"}')),
        ([resource(text="a")], None, "[Resource file:///a]\na"),
        ([resource(blob=DATA, mimeType="text/csv")], None, "[Resource file:///a]\nbytes"),
        (
            [resource(blob=DATA, mimeType="image/gif")],
            None,
            ("[Resource file:///a]", Image(b"bytes", "image/gif")),
        ),
        (
            [{"type": "resource_link", "uri": "file:///a", "name": "a", "description": "An a."}],
            None,
            "[Link to the resource file:///a: a; An a.]",
        ),
        (
            [{"type": "audio", "data": DATA, "mimeType": "audio/wav"}],
            None,
            "[Audio (audio/wav, 5 bytes) that cannot be shown here.]",
        ),
        (
            [PNG | {"mimeType": "image/tiff"}, PNG | {"data": "?"}],
            None,
            "[Image (image/tiff, 5 bytes) that cannot be shown here.]\n"
            "[Image (image/png) that is not valid base64.]",
        ),
    ],
)
async def test_what_the_model_reads(served, content, structured, read):
    more = {"structuredContent": structured} if structured else {}
    answer = await call(served[0], "give", content=content, **more)
    assert (answer.content, answer.is_error) == (read, False)


async def test_a_large_result_arrives_whole(served):
    answer = await call(served[0], "give", content=[text("é" * 600_000)])
    assert answer.text == "é" * 600_000


async def test_the_model_reads_errors(served):
    failed = await call(served[0], "give", content=[text("No such file.")], isError=True)
    assert (failed.text, failed.is_error) == ("No such file.", True)
    refused = await call(served[0], "refuse", text="Bad date")
    assert refused.is_error
    assert refused.text.endswith("answered with an error: Bad date.")


async def test_the_server_hears_of_a_cancelled_run(served):
    app, journal = served
    run = app.start("go", provider=calling("stall"))
    await until(lambda: journal.count("stall"))
    run.cancel()
    assert (await run).status == "cancelled"
    await until(lambda: journal.count("cancelled"))
    assert not (await call(app, "echo")).is_error


async def test_a_notice_changes_the_list_and_keeps_the_other_tools(served):
    app, _ = served
    before = await offered(app)
    for names in (["fresh"], []):
        await call(app, "set_extra", names=names)
        async with asyncio.timeout(60):
            while list(after := await offered(app))[9:] != names:
                await asyncio.sleep(0.01)
        assert after["echo"] is before["echo"]


async def test_a_server_that_dies_in_a_call_comes_back_and_the_call_does_not(served):
    app, journal = served
    model = ScriptedProvider(tool_call("pid"), tool_call("die"), tool_call("pid"), "ok")
    before, cut, after = results((await app.run("go", provider=model)).state)
    assert cut.is_error
    assert "outcome is unknown" in cut.text
    assert int(before.text) != int(after.text)
    assert journal.count("die") == 1
