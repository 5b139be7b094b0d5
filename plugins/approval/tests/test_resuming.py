"""Pauses, with the real journal and without."""

import pytest

from thena_approval import Approval
from thena_core import ConfigError, Context, Thena, parallel
from thena_core.testing import tool_call
from thena_journal import Journal, Replay

REFUND = tool_call("refund", amount=500)
MIXED = [tool_call("look"), tool_call("refund", amount=1), tool_call("refund", amount=2)]


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.db")


async def test_one_plain_tool_and_two_that_need_approval_in_one_reply(shop, journal):
    agent = shop.agent(MIXED)
    async with Thena(agent, approval=["refund"], journal=journal) as app:
        one, two = (await app.run("Go.", run_id="r")).pending
        assert (await app.run(run_id="r")).pending == (one, two)
        assert (await app.run(run_id="r", answers={two.id: True})).pending == (one,)
        for _ in range(2):
            result = await app.run(run_id="r", answers={one.id: "Not that one."})
    assert result.output.startswith("Seen. | ") and result.output.endswith("one. | Refunded 2.")
    assert shop.ran == ["look", ("refund", 2)] and agent.provider.calls == 2

    recorded = [each for entry in journal.entries("r") for each in entry.get("answers", {}).items()]
    assert (one.id, "Not that one.") in recorded and (two.id, True) in recorded
    async with Thena(agent, approval=["refund"], plugins=[Replay(journal, "r")]) as app:
        assert (await app.run()).output == result.output


@pytest.mark.parametrize("wrong", [1, None, {"approved": True}])
async def test_a_wrong_answer_runs_nothing_and_can_be_put_right(shop, journal, wrong):
    async with Thena(shop.agent(REFUND), approval=["refund"], journal=journal) as app:
        [pending] = (await app.run("Go.", run_id="r")).pending
        with pytest.raises(ConfigError, match="Give True"):
            await app.run(run_id="r", answers={pending.id: wrong})
        assert shop.ran == []
        assert (await app.run(run_id="r", answers={pending.id: True})).output == "Refunded 500."


async def test_a_question_stands_although_the_predicate_no_longer_asks_it(shop, journal):
    approval = Approval(lambda ctx, call: call.arguments["amount"] > ctx.data)
    async with Thena(shop.agent(REFUND), approval=approval, journal=journal) as app:
        [pending] = (await app.run("Go.", run_id="r", data=100)).pending
        assert (await app.run(run_id="r", data=1000)).pending == (pending,)
        result = await app.run(run_id="r", data=1000, answers={pending.id: False})
    assert "refused" in result.output and shop.ran == []


async def test_a_refusal_stands_although_the_runs_own_approval_is_left_out(shop, journal):
    async with Thena(shop.agent(REFUND), approval=["refund"], journal=journal) as app:
        first = Approval(["refund"], lambda: True)
        [pending] = (await app.run("Go.", run_id="r", plugins=[first])).pending
        assert "refused" in (await app.run(run_id="r", answers={pending.id: False})).output
    assert shop.ran == []


async def test_an_approved_tool_may_ask_a_question_of_its_own(shop, journal):
    async def paint(ctx: Context):
        return ctx.pause("Which colour?")

    agent = shop.agent(tool_call("paint"), tools=[paint])
    async with Thena(agent, approval=[paint], journal=journal) as app:
        result = await app.run("Go.", run_id="r")
        for answer in (True, "Blue."):
            result = await app.run(run_id="r", answers={result.pending[0].id: answer})
    assert result.output == "Blue."


async def test_branches_and_sub_agents_resume_in_a_run_that_had_no_prompt(shop, journal):
    helper = shop.agent(REFUND, name="helper").as_tool("Helps.")
    step = parallel(
        shop.agent(tool_call("helper", prompt="Go."), tools=[helper]), shop.agent(REFUND, name="b")
    )
    async with Thena(step, approval=["refund"], journal=journal) as app:
        answers = {each.id: "helper" in each.id for each in (await app.run(run_id="r")).pending}
        approved, refused = (await app.run(run_id="r", answers=answers)).output
    assert approved == "Refunded 500." and "refused" in refused


@pytest.mark.parametrize("prompt", [None, "Go."])
@pytest.mark.parametrize("is_own", [False, True])
async def test_resuming_without_a_journal_is_an_error_and_repeats_nothing(shop, prompt, is_own):
    plugins = [Approval(["refund"])]
    agent = shop.agent(MIXED, plugins=plugins * is_own)
    async with Thena(agent, plugins=plugins * (not is_own)) as app:
        paused = await app.run("Go.")
        with pytest.raises(ConfigError, match="journal=True"):
            await app.run(prompt, run_id=paused.run_id, answers={paused.pending[0].id: True})
    assert shop.ran == ["look"] and agent.provider.calls == 1
