import asyncio
import contextvars
import dataclasses
import datetime
import re
import sys
import threading

import pytest
from kit import Stall, add, agent, assert_paired, call_once, plugin, reply, results, run

from thena_core import Context, FatalToolError, Thena, ToolCall, ToolError, tool
from thena_core.testing import tool_call


async def test_one_replys_calls_run_at_once_and_answer_in_call_order():
    second_ran = asyncio.Event()

    async def first():
        await second_ran.wait()
        return "1"

    async def second():
        second_ran.set()
        return "2"

    script = [tool_call("first"), tool_call("second")]
    result = await run(agent(script, "ok", tools=[first, second]))
    assert [message.text for message in results(result.state)] == ["1", "2"]


async def test_twelve_blocking_tools_run_together_with_the_callers_context_variables():
    tenant = contextvars.ContextVar("tenant")
    tenant.set("acme")
    everyone = threading.Barrier(12, timeout=20)

    def block() -> str:
        everyone.wait()
        return tenant.get()

    result = await run(agent([tool_call("block")] * 12, "ok", tools=[block]))
    assert [message.text for message in results(result.state)] == ["acme"] * 12


async def test_the_pool_has_the_size_that_the_app_gives_it_and_ends_with_it():
    threads = set()

    def which() -> None:
        threads.add(threading.current_thread())

    async with Thena(agent([tool_call("which")] * 30, "ok", tools=[which]), max_threads=2) as app:
        assert (await app.run("go")).usage.tool_calls == 30
    assert 1 <= len(threads) <= 2
    assert not any(thread.is_alive() for thread in threads)


async def test_a_run_can_be_cancelled_while_a_tool_blocks():
    began, release = threading.Event(), threading.Event()

    def block():
        began.set()
        release.wait()

    async with Thena(agent(tool_call("block"), tools=[block])) as app:
        running = app.start("go")
        await asyncio.to_thread(began.wait)
        running.cancel()
        result = await running
    release.set()
    assert result.status == "cancelled"
    assert "outcome is unknown" in results(result.state)[0].text


async def test_a_timeout_is_an_error_result_but_the_tools_own_timeout_is_not_mistaken_for_it():
    stall = Stall()

    @tool(timeout=0.01)
    async def slow():
        await stall.wait()

    @tool(timeout=60)
    async def own():
        raise TimeoutError("socket")

    assert "timed out after 0.01 s" in (await call_once(slow)).text
    assert stall.cut
    assert (await call_once(own)).text == "TimeoutError: socket"


@dataclasses.dataclass
class Row:
    day: datetime.date
    tags: set[str]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("é", "é"),
        (None, "null"),
        ({"é": [1.5, True]}, '{"é": [1.5, true]}'),
        ([Row(datetime.date(2030, 1, 2), {"a"})], '[{"day": "2030-01-02", "tags": ["a"]}]'),
        ("bad\udcffname", "bad\\udcffname"),
    ],
)
async def test_results_become_text(value, text):
    async def give():
        return value

    assert (await call_once(give)).text == text


async def test_a_result_with_no_json_form_says_that_the_tool_did_run():
    async def give():
        return object()

    message = await call_once(give)
    assert message.is_error
    assert message.text.startswith("The tool ran")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ('{"a": 1, "b"', "not valid JSON"),
        ("[1, 2]", "not a JSON object"),
        ('{"a": NaN, "b": 1}', "finite"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", "nested more than 64"),
        ('{"a": ' + "[" * 100_000, "nested more than 64"),
        ('{"a": "x", "c": 1}', "a: expected an integer, got text; c: unknown.*b: missing"),
    ],
    ids=lambda value: value[:20],
)
async def test_bad_arguments_go_back_to_the_model(arguments, complaint):
    call = ToolCall.parse(id="1", name="add", arguments=arguments)
    result = await run(agent(reply("", call), "ok", tools=[add]))
    assert results(result.state)[0].is_error
    assert re.search(complaint, results(result.state)[0].text)
    assert result.usage.tool_calls == 0


async def test_long_integers_stay_exact():
    call = ToolCall.parse(id="1", name="add", arguments=f'{{"a": {10**30}, "b": 1}}')
    result = await run(agent(call, "ok", tools=[add]))
    assert results(result.state)[0].text == str(10**30 + 1)


async def test_an_unknown_tool_lists_the_known_ones():
    result = await run(agent(tool_call("ad"), "ok", tools=[add]))
    assert "Did you mean 'add'?" in results(result.state)[0].text


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({}, "ValueError"),
        (
            {"plugins": [plugin(thena_redact=lambda text: text.replace("hunter2", "*"))]},
            "ValueError: key *",
        ),
        ({"plugins": [plugin(thena_redact=lambda text: 1 / 0)]}, "ValueError"),
        ({"redact": False}, "ValueError: key hunter2"),
    ],
)
async def test_an_exceptions_message_reaches_the_model_only_masked(options, text):
    def fail():
        raise ValueError("key hunter2")

    result = await run(agent(tool_call("fail"), "ok", tools=[fail]), **options)
    assert results(result.state)[0].text == text


async def test_tool_error_chooses_the_text():
    async def fail():
        raise ToolError("Try another city.")

    result = await run(agent(tool_call("fail"), "ok", tools=[fail]))
    assert results(result.state)[0].text == "Try another city."


async def test_exit_stop_iteration_and_a_stray_cancellation_are_failures_of_the_tool_alone():
    def leave():
        sys.exit(2)

    def exhaust():
        next(iter([]))

    async def stray():
        future = asyncio.Future()
        future.cancel()
        await future

    calls = [
        tool_call("leave"),
        tool_call("exhaust"),
        tool_call("stray"),
        tool_call("add", a=1, b=1),
    ]
    result = await run(agent(calls, calls[2], "ok", tools=[leave, exhaust, stray, add]))
    assert [message.is_error for message in results(result.state)] == [
        True,
        True,
        True,
        False,
        True,
    ]


async def test_a_fatal_error_ends_the_run_keeps_finished_results_and_cuts_the_rest():
    stall = Stall()

    async def slow():
        await stall.wait()

    async def fatal():
        await stall.reached.wait()
        raise FatalToolError("no way")

    calls = [tool_call("add", a=1, b=1), tool_call("slow"), tool_call("fatal")]
    absorb = plugin(thena_error=lambda: "absorbed")
    with pytest.raises(FatalToolError, match="no way") as caught:
        await run(agent(calls, tools=[add, slow, fatal]), plugins=[absorb])
    state = caught.value.result.state
    assert stall.cut
    assert results(state)[0].text == "2"
    assert "outcome is unknown" in results(state)[1].text
    assert_paired(state.history)


async def test_history_and_trace_keep_what_the_model_sent():
    events = []

    async def spoil(items: list, extra: dict):
        items[0].append("tool")
        return items

    async def guard(call, call_next):
        call.arguments["extra"]["by"] = "hook"
        return await call_next(call)

    spies = plugin(thena_tool_call=guard, thena_event=lambda event: events.append(event))
    helper = agent(tool_call("spoil", items=[[]], extra={}), "ok", tools=[spoil])
    result = await run(helper, plugins=[spies], redact=False)
    sent = {"items": [[]], "extra": {}}
    assert result.state.history[1].tool_calls[0].arguments == sent
    assert next(e for e in events if e.kind == "tool").content["arguments"] == sent


async def test_context_gives_data_and_is_not_the_models_to_set():
    def whose(ctx: Context) -> str:
        return ctx.data["account"]

    calls = [tool_call("whose"), tool_call("whose", ctx="x")]
    result = await run(agent(calls, "ok", tools=[whose]), data={"account": "acme"})
    assert [message.text[:24] for message in results(result.state)] == [
        "acme",
        "Invalid arguments for wh",
    ]
