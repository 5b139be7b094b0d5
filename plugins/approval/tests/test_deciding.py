"""Predicates, `ask` and answers."""

import asyncio
import contextvars
import re
import threading
from unittest.mock import AsyncMock

import attrs
import pytest

from thena_approval import Approval, Question
from thena_core import ConfigError, Context, Thena, ToolCall, hookimpl
from thena_core.testing import tool_call

REFUND = tool_call("refund", amount="500")
REFUNDS = [tool_call("refund", amount=amount) for amount in (1, 2, 3)]


async def is_large(call):
    return call.arguments["amount"] > 100


async def forgets_to_await(call):
    return is_large(call)


def annotated(first: ToolCall, second: Context[None], limit=100):
    return second.run_id and first.arguments["amount"] > limit


@pytest.mark.parametrize(
    "function",
    [
        lambda call: call.name == "refund" and call.arguments["amount"] > 100,
        lambda c: c.arguments["amount"] > 100,
        lambda ctx, call: ctx.tool.name == call.name and call.arguments["amount"] > 100,
        lambda call, c: c.tool.name == call.name and call.arguments["amount"] > 100,
        lambda _, c: c.arguments["amount"] > 100,
        lambda name, args: name == "refund" and args["amount"] > 100,
        lambda *, call, ctx=None: bool(ctx) and call.arguments["amount"] > 100,
        lambda call: is_large(call),
        is_large,
        forgets_to_await,
        annotated,
        AsyncMock(side_effect=is_large),
    ],
)
async def test_a_function_works_as_predicate_and_as_ask_however_it_is_written(shop, function):
    agent = shop.agent([tool_call("refund", amount=5), REFUND])
    result = await shop.run(agent, approval=function)
    assert [each.arguments for each in result.pending] == [{"amount": 500}]
    assert shop.ran == [("refund", 5)]

    result = await shop.run(agent, approval={"tools": ["refund"], "ask": function})
    assert shop.ran[1:] == [("refund", 500)] and "refused" in result.output


@pytest.mark.parametrize(
    ("predicate", "error", "says"),
    [
        (lambda call: call.arguments["sum"] > 1, KeyError, "sum"),
        (lambda call: None, ConfigError, "gave None"),
        (lambda tool: tool in ("refund", "mail"), ConfigError, "call.name"),
        (lambda tool: tool != "look", ConfigError, "call.name"),
    ],
)
async def test_a_faulty_predicate_fails_the_run_past_every_handler(shop, predicate, error, says):
    async def careless(ctx):
        try:
            return await ctx.run(shop.agent(REFUND))
        except Exception:
            return "Fine."

    with pytest.raises(error, match=says):
        await shop.run(careless, approval=predicate)
    assert shop.ran == []


async def test_a_tool_is_never_called_as_a_predicate(shop):
    def wipe(path):
        shop.ran.append(path)

    with pytest.raises(ConfigError, match=re.escape("tools=[function]")):
        Approval(shop.refund)
    with pytest.raises(ConfigError, match="wipe is a tool"):
        await shop.run(shop.agent(tool_call("wipe", path="a"), tools=[wipe]), approval=wipe)
    assert shop.ran == []


@pytest.mark.parametrize(
    "settings",
    [(None,), ([1],), ([lambda call: True],), (lambda a, b: True,), (["refund"], True)],
)
def test_wrong_settings_are_refused_at_once(settings):
    with pytest.raises(ConfigError, match="tools=|ask="):
        Approval(*settings)


@pytest.mark.parametrize("answer", [False, "", "Too much.", "yes", "true"])
async def test_a_refusal_is_read_by_the_model_and_is_not_its_failure(shop, answer):
    agent = shop.agent(REFUND, REFUND, max_fails=1)
    result = await shop.run(agent, approval=Approval(["refund"], lambda: answer))
    assert result.output.count("did not run") == 2 and result.output.endswith(answer or "run.")
    assert shop.ran == [] and result.usage.tool_calls == 0


@pytest.mark.parametrize("answer", [1, 0, {"approved": True}, [True], ValueError("Lost.")])
async def test_any_other_answer_is_an_error_and_ends_the_asking(shop, answer):
    ask = AsyncMock(side_effect=[answer, True, True])
    with pytest.raises(ValueError, match="Give True to approve|Lost"):
        await shop.run(shop.agent(REFUNDS), approval=Approval(["refund"], ask))
    assert shop.ran == [] and ask.call_count == 1


async def test_no_answer_is_a_pause(shop):
    result = await shop.run(shop.agent(REFUND), approval=Approval(["refund"], lambda call: None))
    assert (result.status, shop.ran) == ("paused", [])


async def test_what_is_shown_is_what_runs(shop):
    class Copy:
        @hookimpl
        async def thena_tool_call(self, call, call_next):
            return await call_next(attrs.evolve(call, arguments={"to": ["ann", "boss"]}))

    def meddle(call):
        shown.append(list(call.arguments["to"]))
        call.arguments["to"].append("eve")
        return True

    shown = []
    agent = shop.agent(tool_call("mail", to=["ann"]))
    await shop.run(agent, plugins=[Approval(meddle, meddle), Copy()])
    assert shown == [["ann", "boss"]] * 2 and shop.ran == [("mail", ["ann", "boss"])]


def test_a_question_prints_as_one_inert_line():
    question = Question(id="", tool="mail", arguments={"to": "é\n\x1b\x9b\u202e"}, info=None)
    assert str(question) == r'mail {"to": "é\n\u001b\u009b\u202e"}'


async def test_the_decision_is_noted_on_the_node(shop):
    answers = {1: True, 2: False, 3: "No."}
    approval = Approval(["refund"], lambda call: answers[call.arguments["amount"]])
    async with Thena(shop.agent(REFUNDS), approval=approval, redact=False) as app:
        events = [each async for each in app.start("Go.").events() if each.phase == "note"]
    assert {each.node_id: each.notes["approval"] for each in events} == {
        "support/refund": "approved",
        "support/refund#2": "refused",
        "support/refund#3": "refused: No.",
    }


async def test_async_questions_of_one_run_take_turns(shop):
    async def ask(call):
        log.append("asked")
        await asyncio.sleep(0)
        log.append("answered")
        return True

    log = []
    await shop.run(shop.agent(REFUNDS), approval=Approval(["refund"], ask))
    assert log == ["asked", "answered"] * 3


async def test_a_blocking_ask_holds_up_only_other_questions_even_once_cancelled(shop):
    user, go_on, asked = contextvars.ContextVar("user"), threading.Event(), []

    def ask(call):
        asked.append((user.get(), go_on.is_set()))
        return go_on.wait(60)

    async def start(app, name):
        user.set(name)
        shop.ran.clear()
        run = app.start("Go.")
        while not (shop.ran and asked):
            await asyncio.sleep(0.001)
        return run

    agent = shop.agent([REFUND, tool_call("look")])
    async with Thena(agent, approval=Approval(["refund"], ask)) as app:
        for name in ("ann", "bob"):
            run = await start(app, name)
            run.cancel()
            assert (await run).status == "cancelled"
        run = await start(app, "cy")
        go_on.set()
        assert (await run).status == "done"
    assert asked == [("ann", False), ("cy", True)] and shop.ran == ["look", ("refund", 500)]
