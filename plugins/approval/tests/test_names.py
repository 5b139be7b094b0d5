"""A typo cannot remove the guard, and a right name is taken."""

import functools

import attrs
import pytest

from thena_approval import Approval
from thena_core import ConfigError, Context, Workflow, hookimpl, tool
from thena_core.testing import tool_call

REFUND, LOOK = tool_call("refund", amount=5), tool_call("look")


@attrs.frozen(eq=False)
class Offer:
    extra: object
    to: str = "support"

    @hookimpl
    def thena_tools(self, ctx, tools):
        return [*tools, self.extra] if ctx.agent.name == self.to else None


def layouts(shop):
    """Steps and plugins by which `refund` is known before any tool runs."""
    support, bare = shop.agent(REFUND), shop.agent(REFUND, tools=[])
    offered = attrs.evolve(bare, plugins=[Offer(shop.refund)])
    looker, talker = (
        shop.agent(LOOK, name="first", tools=[shop.look]),
        shop.agent(name="t", tools=[]),
    )

    def boss(helper):
        call = tool_call("support", prompt="Go.")
        return shop.agent(call, name="boss", tools=[helper.as_tool("Helps.")])

    async def route(ctx):
        return await ctx.run(support)

    return {
        "own": (support, []),
        "later agent": (Workflow("w", looker, support), []),
        "sub-agent": (boss(support), []),
        "hook": (bare, [Offer(shop.refund)]),
        "hook for a later agent": (Workflow("w", talker, bare), [Offer(shop.refund)]),
        "hook of a later agent": (Workflow("w", talker, offered), []),
        "hook of a sub-agent": (boss(offered), []),
        "function": (Workflow("w", talker, route), []),
    }


async def test_a_right_name_is_guarded_wherever_the_tool_comes_from(shop):
    for name, (step, plugins) in layouts(shop).items():
        result = await shop.run(step, plugins=plugins, approval=["refund"])
        assert [each.tool for each in result.pending] == ["refund"], name
    assert shop.ran == ["look"]


async def test_a_typo_is_an_error_before_any_tool_and_if_possible_any_model_call(shop):
    early = []
    for name, (step, plugins) in layouts(shop).items():
        with pytest.raises(ConfigError, match="'refnud'.*Did you mean 'refund'") as caught:
            await shop.run(step, plugins=plugins, approval=["refnud"])
        early += [name] * (caught.value.result.usage.chat_calls == 0)
    assert early == ["own", "later agent", "sub-agent", "hook"] and shop.ran == []


async def test_no_handler_absorbs_a_typo(shop):
    async def careless(ctx):
        await ctx.map(shop.agent(REFUND), ["a"], return_exceptions=True)

    with pytest.raises(ConfigError, match="refnud"):
        await shop.run(careless, approval=["refnud"])


async def test_a_name_that_cannot_be_checked_has_a_way_out(shop):
    async def hand_over(ctx: Context):
        return await ctx.run(shop.agent(REFUND), "Go.")

    boss = shop.agent(tool_call("hand_over"), name="boss", tools=[hand_over])
    with pytest.raises(ConfigError, match="list its function"):
        await shop.run(boss, approval=["refund"])
    for tools in ([shop.refund], lambda call: call.name == "refund"):
        assert (await shop.run(boss, approval=tools)).pending[0].tool == "refund"
    assert shop.ran == []


async def test_a_function_is_guarded_under_any_name(shop):
    @functools.wraps(shop.refund)
    async def logged(**arguments):
        return await shop.refund(**arguments)

    for offered in (shop.refund, logged, functools.partial(shop.refund), tool(shop.refund)):
        agent = shop.agent(tool_call("pay", amount=5), tools=[tool(offered, name="pay")])
        for listed in (
            "pay",
            "refund",
            shop.refund,
            type(shop).refund,
            tool(shop.refund, name="x"),
        ):
            approval = attrs.evolve(Approval(iter([listed])))
            assert (await shop.run(agent, approval=approval)).status == "paused"
    assert shop.ran == []


async def test_one_sub_agent_is_guarded_and_not_the_other(shop):
    a, b = shop.agent(name="a"), shop.agent(name="b")
    calls = [tool_call(name, prompt="Go.") for name in "ab"]
    boss = shop.agent(calls, name="boss", tools=[a.as_tool("A."), b.as_tool("B.")])
    for listed in ("a", a, boss.tools[0]):
        result = await shop.run(boss, approval={"tools": [listed]})
        assert [each.tool for each in result.pending] == ["a"]


async def test_a_resumed_run_knows_the_names_that_a_finished_agent_had(shop, tmp_path):
    first = shop.agent(name="first", tools=[], plugins=[Offer(shop.mail, "first")])
    step = Workflow("w", first, shop.agent(REFUND, tools=[shop.refund]))
    options = {"approval": ["mail", "refund"], "journal": tmp_path / "j.db"}
    paused = await shop.run(step, **options)
    again = {"run_id": paused.run_id, "answers": {paused.pending[0].id: True}}
    assert (await shop.run(step, again, **options)).output == "Refunded 5."
