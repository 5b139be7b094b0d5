"""Several approvals at once."""

from unittest.mock import AsyncMock

import pytest

from thena_approval import Approval
from thena_core import ConfigError, Thena, hookimpl
from thena_core.testing import tool_call

REFUND = tool_call("refund", amount=5)
ALL = [REFUND, tool_call("mail", to=[]), tool_call("look")]


@pytest.mark.parametrize(
    "on_app", [["refund"], {"tools": ["refund"]}, lambda name: name == "refund"]
)
@pytest.mark.parametrize(
    "on_run",
    [
        {"approval": {"tools": ["mail"]}},
        {"approval": {"tools": lambda call: call.name != "look"}},
        {"plugins": [Approval(["mail", "refund"])]},
        {"approval": ["mail"]},
        {"approval": Approval(["mail"])},
    ],
)
async def test_a_run_only_adds_guards(shop, on_app, on_run):
    result = await shop.run(shop.agent(ALL), on_run, approval=on_app)
    assert [each.tool for each in result.pending] == ["refund", "mail"] and shop.ran == ["look"]


async def test_a_run_may_say_whom_to_ask_and_changes_nothing_for_the_next(shop):
    async with Thena(shop.agent(REFUND), approval=["refund"]) as app:
        assert "refused" in (await app.run("Go.", approval={"ask": lambda: False})).output
        assert (await app.run("Go.", approval={"tools": []})).status == "paused"


@pytest.mark.parametrize("by_hook", [False, True])
async def test_three_approvals_with_one_decider_ask_once_for_each_call(shop, by_hook):
    decide = AsyncMock(return_value=True)

    class Person:
        @hookimpl
        async def thena_ask(self):
            return await decide()

    own, run, app = (Approval(["refund"], None if by_hook else decide) for _ in range(3))
    agent = shop.agent([REFUND, REFUND], REFUND, plugins=[own])
    await shop.run(agent, {"plugins": [run]}, plugins=[app, Person()])
    assert decide.call_count == len(shop.ran) == 3


async def test_another_decider_cannot_answer_for_the_apps(shop):
    agent = shop.agent(REFUND, plugins=[Approval(["refund"], lambda: True)])
    assert (await shop.run(agent, approval=["refund"])).status == "paused"
    assert "refused" in (await shop.run(agent, approval=Approval(["refund"], lambda: False))).output
    assert shop.ran == []


async def test_a_retry_by_a_plugin_is_asked_about_again(shop):
    class Twice:
        @hookimpl
        async def thena_tool_call(self, call, call_next):
            await call_next(call)
            return await call_next(call)

    approval = Approval(["refund"], AsyncMock(side_effect=[True, False]))
    await shop.run(shop.agent(REFUND), plugins=[approval, Twice()])
    assert shop.ran == [("refund", 5)]


@pytest.mark.parametrize("tools", [["refund", "look"], lambda call: call.name == "refund"])
async def test_an_agents_approval_leaves_no_way_round_through_a_sub_agent(shop, tools):
    approval = Approval(tools)

    def boss(*helpers_plugins):
        helper = shop.agent(REFUND, name="helper", tools=[shop.refund], plugins=helpers_plugins)
        offered = [shop.look, helper.as_tool("Helps.")]
        return shop.agent(tool_call("helper", prompt="Go."), tools=offered, plugins=[approval])

    with pytest.raises(ConfigError, match="cannot guard refund in its sub-agent 'helper'"):
        await shop.run(boss())
    assert (await shop.run(boss(approval))).pending[0].tool == "refund"
    assert shop.ran == []
