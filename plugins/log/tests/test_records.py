import io
import json
import logging
import subprocess
import sys

import pytest
import structlog
from kit import add, agent, run
from structlog.testing import capture_logs

from thena_core import Event, ProviderError, Thena, Usage
from thena_core.testing import tool_call
from thena_log import Log


@pytest.fixture(autouse=True)
def unconfigured():
    yield
    structlog.reset_defaults()


def adder():
    return agent(tool_call("add", a=1, b=2), "Three.", tools=[add])


def records(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


async def test_json_lines(capsys):
    await run(adder(), log="json", run_id="r")
    written = records(capsys)
    assert [each["event"] for each in written] == [
        *("agent.start", "chat.start", "chat.end", "tool.start", "tool.end"),
        *("chat.start", "chat.end", "agent.end"),
    ]
    tool = written[4]
    assert tool.pop("time") >= written[0]["time"]
    assert tool.pop("duration") >= 0
    assert Usage(**tool.pop("usage")).tool_calls == 1
    assert tool == {
        "event": "tool.end",
        "level": "info",
        "run_id": "r",
        "node_id": "agent/add",
        "parent_id": "agent",
        "kind": "tool",
        "name": "add",
        "phase": "end",
        "status": "done",
    }
    assert "Three." not in str(written)


async def test_content_is_added_on_request_and_merges_over_the_apps_settings(capsys):
    async with Thena(adder(), log="json") as app:
        await app.run("go", log={"content": True})
    written = records(capsys)
    assert written[3]["content"]["arguments"] == {"a": 1, "b": 2}
    assert written[-1]["content"] == {"output": "Three."}


async def test_levels_errors_and_reasons(capsys):
    async def stop(ctx):
        ctx.note(left=0)
        ctx.stop("enough")

    with pytest.raises(ProviderError):
        await run(agent(tool_call("add"), ProviderError("down"), tools=[add]), log="json")
    await run(stop, log="json")
    written = records(capsys)
    assert written[-2]["notes"] == {"left": 0}
    assert [
        (each["event"], each["level"], (each.get("error") or each["reason"])[:19])
        for each in written
        if each["level"] != "info"
    ] == [
        ("tool.end", "warning", "Invalid arguments f"),
        ("chat.end", "error", "ProviderError: down"),
        ("agent.end", "error", "ProviderError: down"),
        ("step.end", "warning", "enough"),
    ]


async def test_json_is_strict(capsys):
    async def odd(ctx):
        ctx.note(text="\ud83d 🙂")
        ctx.charge(Usage(cost_usd=float("inf")))
        return [float("nan")]

    await run(odd, log={"format": "json", "content": True}, redact=False)
    _, note, end = (
        json.loads(line, parse_constant=pytest.fail)
        for line in capsys.readouterr().err.splitlines()
    )
    assert note["notes"] == {"text": "\\ud83d 🙂"}
    assert (end["content"], end["usage"]["cost_usd"]) == ({"output": ["NaN"]}, None)


async def test_a_function_gets_each_event():
    seen = []
    async with Thena(adder(), log=seen.append) as app:
        events = [each async for each in app.start("go").events() if each.phase != "text"]
    assert seen == events
    assert isinstance(seen[0], Event)


async def test_a_bound_logger_keeps_its_context():
    with capture_logs() as captured:
        await run(adder(), log=structlog.get_logger().bind(service="desk"))
        await run(adder(), log=Log(logger=structlog.get_logger(), content=True))
    assert (captured[4]["service"], captured[4]["node_name"]) == ("desk", "add")
    assert "content" not in captured[4]
    assert captured[12]["content"] == {"result": "3"}


async def test_a_lazy_logger_follows_configuration_that_comes_later():
    structlog.configure(cache_logger_on_first_use=True)
    app = Thena(agent(ProviderError("down")), log=structlog.get_logger())
    stream = io.StringIO()
    structlog.configure(
        processors=[structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
        logger_factory=structlog.PrintLoggerFactory(stream),
    )
    async with app:
        with pytest.raises(ProviderError):
            await app.run("go")
    lines = stream.getvalue().splitlines()
    assert [json.loads(line)["event"] for line in lines] == ["chat.end", "agent.end"]


async def test_the_standard_library_integration(caplog):
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, structlog.stdlib.render_to_log_kwargs],
        wrapper_class=structlog.stdlib.BoundLogger,
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    with caplog.at_level(logging.INFO), pytest.raises(ProviderError):
        await run(agent(ProviderError("down")), log=structlog.get_logger("desk"))
    assert [(each.name, each.levelname, each.node_name) for each in caplog.records] == [
        ("desk", "INFO", "agent"),
        ("desk", "INFO", "scripted"),
        ("desk", "ERROR", "scripted"),
        ("desk", "ERROR", "agent"),
    ]


@pytest.mark.parametrize(("mode", "lines"), [(True, 3), ("verbose", 6), ("json", 4)])
async def test_the_hosts_configuration_is_neither_changed_nor_used(mode, lines, capsys):
    handlers = list(logging.root.handlers)
    await run(agent("x"), log=mode)
    assert not structlog.is_configured()
    assert (logging.root.handlers, logging.getLogger("thena").handlers) == (handlers, [])
    capsys.readouterr()

    structlog.configure(
        processors=[pytest.fail],
        wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL),
    )
    with structlog.contextvars.bound_contextvars(tenant="acme"):
        await run(agent("x"), log=mode)
    printed = capsys.readouterr().err
    assert len(printed.splitlines()) == lines
    assert "acme" not in printed


def test_the_tree_does_not_import_structlog():
    code = "import sys, thena_log; thena_log.Log(); print('structlog' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
