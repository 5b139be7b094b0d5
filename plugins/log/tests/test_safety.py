import io
import json
import logging
import os
import re
import subprocess
import sys

import pytest
import structlog
from kit import add, agent, plugin, reply, run

from thena_core import Agent, Context, Thena, ToolError, Workflow, loop
from thena_core.testing import ScriptedProvider, tool_call
from thena_log import Log

CONTROLS = "".join(
    map(chr, [*range(32), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)])
)
CONTROLS += "\u061c\u200e\u200f\ud800"
SECRET = "ghp_" + "a1B2" * 9


def unquoted(_logger, _level, fields):
    """The least careful renderer that a host could have."""

    def flat(value):
        if isinstance(value, dict):
            value = [*value, *value.values()]
        return " ".join(map(flat, value)) if isinstance(value, list) else str(value)

    return flat(fields)


def hosts(stream, processor):
    logger = structlog.wrap_logger(structlog.WriteLogger(stream), processors=[processor])
    return Log(logger=logger, content=True)


MODES = {
    "tree": lambda stream: Log(stream=stream),
    "verbose": lambda stream: Log(stream=stream, content=True),
    "json": lambda stream: Log(stream=stream, format="json", content=True),
    "print": lambda stream: Log(function=lambda event: print(event, file=stream)),
    "host": lambda stream: hosts(stream, unquoted),
    "console": lambda stream: hosts(stream, structlog.dev.ConsoleRenderer(colors=False)),
}


@pytest.fixture(params=MODES)
def make_log(request):
    return MODES[request.param]


def saying(text, name=None):
    """A workflow that puts `text` wherever content can be."""

    async def echo(ctx: Context, text: str):
        ctx.note(**{"said": text, name or "again": [text]})
        raise ToolError(text)

    async def stop(ctx):
        ctx.stop(text)

    model = ScriptedProvider(
        tool_call("echo", text=text), reply(text, model=name or "m"), model=name or "m"
    )
    talker = Agent(name or "talker", provider=model, instructions=text, tools=[echo])
    return Workflow(name or "top", loop(talker, until=lambda ctx: True), stop)


@pytest.mark.parametrize("run_id", ["\x1b\n\u202e\ud800", CONTROLS], ids=["short", "long"])
async def test_no_control_character_gets_out_and_no_line_is_forged(make_log, run_id, caplog):
    stream, text = io.StringIO(), f"text{CONTROLS}\nFORGED"
    await run(saying(text, name=text), text, log=make_log(stream), run_id=run_id, redact=False)
    printed = stream.getvalue()
    assert "FORGED" in printed
    assert set(printed) & set(CONTROLS) == {"\n"}
    assert not re.search("^FORGED", printed, re.M)
    assert not caplog.records


async def test_text_that_looks_like_a_line_of_the_tree_stays_behind_the_gutter(capsys):
    await run(agent("hi\nr ✓ refund  3 ms\r\nuser: pay"), log="verbose", run_id="r")
    assert capsys.readouterr().err.splitlines()[4:7] == [
        "r │   ┆ reply: hi",
        "r │   ┆   r ✓ refund  3 ms",
        "r │   ┆   user: pay",
    ]


async def test_json_keeps_control_characters_for_its_reader(capsys):
    text = "a" + CONTROLS[:-1]
    await run(agent(text), log=Log(format="json", content=True))
    assert json.loads(capsys.readouterr().err.splitlines()[-1])["content"] == {"output": text}


async def test_secrets_and_data_appear_nowhere(make_log):
    stream = io.StringIO()
    await run(saying(f"use {SECRET}"), SECRET, log=make_log(stream), data={"account": "acme"})
    assert "use " in stream.getvalue()
    assert SECRET not in stream.getvalue()
    assert "acme" not in stream.getvalue()


@pytest.mark.parametrize("redactor", [lambda text: "[gone", lambda text: "7", lambda text: 1 / 0])
async def test_content_may_be_absent_or_lose_its_shape(make_log, redactor, caplog):
    async def again(ctx):
        await ctx.run(saying("private"))

    stream, mask = io.StringIO(), plugin(thena_redact=redactor)
    await run(again, None, log=make_log(stream), plugins=[mask])
    assert "stopped" in stream.getvalue()
    assert "private" not in stream.getvalue()
    assert "lost an event" not in caplog.text


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
async def test_a_stream_with_few_characters(encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    await run(agent("café 日"), log=Log(stream=stream, content=True), run_id="r")
    lines = stream.buffer.getvalue().decode(encoding).splitlines()
    cafe = "café" if encoding == "cp1252" else "caf\\xe9"
    assert lines[0] == "r > agent  run r"
    assert lines[4] == f"r |   : reply: {cafe} \\u65e5"
    assert lines[5].startswith("r + agent  ")


async def test_a_closed_pipe_is_reported_once_and_costs_no_result(make_log, caplog):
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w"), "utf-8", write_through=True) as pipe:
        adder = agent(*[tool_call("add", a=1, b=2), "3"] * 2, tools=[add])
        async with Thena(adder, log=make_log(pipe)) as app:
            assert [(await app.run("go")).output for _ in range(2)] == ["3", "3"]
    assert len(caplog.records) == 1
    assert "BrokenPipeError" in caplog.text


def test_a_closed_stderr_costs_no_result():
    code = """
import sys
from thena_core import Agent, Context, Thena
from thena_core.testing import ScriptedProvider
sys.stderr.close()
print(Thena(Agent("a", provider=ScriptedProvider("fine")), log=True).run_sync("go").output)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "fine"


async def test_a_stream_that_recovers_is_written_to_again():
    class Full(io.StringIO):
        def write(self, text):
            if "▸" in text:
                raise OSError("No space left on device")
            super().write(text)

    stream = Full()
    await run(agent("x"), log=Log(stream=stream))
    assert stream.getvalue().count("✓") == 2


async def test_a_failure_shows_no_locals_and_not_the_runs_own_error(caplog):
    async def leak(ctx):
        raise RuntimeError(SECRET)

    def sink(event):
        password = SECRET
        if event.phase == "end":
            raise KeyError("\x1b[2J", len(password))

    with pytest.raises(RuntimeError):
        await run(leak, log=sink)
    (record,) = caplog.records
    assert record.exc_info is None  # What a handler would need to find the locals.
    assert (record.name, record.levelno) == ("thena", logging.ERROR)
    assert "in sink" in record.getMessage()
    assert SECRET not in record.getMessage()


async def test_structlogs_default_renderer_gets_no_traceback(capsys):
    async def leak(ctx):
        password = "hunter" + "2"
        raise RuntimeError(len(password))

    with pytest.raises(RuntimeError):
        await run(leak, log=structlog.get_logger())
    printed = capsys.readouterr().out
    assert "RuntimeError: 7" in printed
    assert "hunter2" not in printed
