"""A nested workflow is cancelled after each turn of the event loop that it takes."""

import asyncio
import itertools
import json

import pytest
from kit import assert_paired, plugin, reply

from thena_core import Agent, State, Thena, Workflow, loop, parallel
from thena_core.testing import tool_call
from thena_report import Report


class StrictModel:
    """Calls each tool on offer once, and refuses a history that a strict server would."""

    name = model = "strict"

    async def chat(self, request):
        assert_paired(request.messages)
        await asyncio.sleep(0)
        if request.tools and request.messages[-1].role != "tool":
            return reply("", *[tool_call(each.name, prompt="x") for each in request.tools])
        for word in ("all ", "done") if request.on_text else ():
            request.on_text(word)
            await asyncio.sleep(0)
        return reply("all done")


def nested(inside):
    async def work(prompt: str):
        inside.append(prompt)
        try:
            await asyncio.sleep(0)
        finally:
            inside.pop()

    def agent(name, *tools):
        return Agent(name, provider=StrictModel(), tools=tools)

    async def fan_out(ctx):
        return await ctx.map(agent("item", work), ["a", "b", "c"], limit=2)

    lead = agent("lead", work, Workflow("expert", agent("inner", work), fan_out).as_tool("."))
    rounds = loop(parallel(lead, fan_out), until=lambda ctx: len(ctx.state.history) > 8)
    return Workflow("flow", agent("first", work), rounds, agent("last"))


async def waiting(call_next):
    await asyncio.sleep(0)
    outcome = await call_next()
    await asyncio.sleep(0)
    return outcome


@pytest.mark.parametrize("how", ["cancel", "signal", "task", "close"])
async def test_it_leaves_a_state_to_continue_a_report_and_nothing_running(how, tmp_path, sized):
    inside, report = [], Report(dir=tmp_path, format="json")
    hooks = plugin(thena_step=waiting, thena_chat=waiting, thena_tool_call=waiting)
    flow, tasks = nested(inside), asyncio.all_tasks()
    stride, states = 1 if how == "cancel" else sized(7, 1), set()
    for turns in itertools.count(1, stride):
        async with Thena(flow, plugins=[hooks, report]) as app:
            signal = asyncio.Event()
            running = app.start("go", signal=signal, run_id=f"after-{turns}")
            waiter = asyncio.ensure_future(running)
            for _ in range(turns):
                await asyncio.sleep(0)
            if how == "close":
                await app.aclose()
            else:
                {"cancel": running.cancel, "signal": signal.set, "task": waiter.cancel}[how]()
            await asyncio.wait([waiter])
            assert not inside
            result = await running
        assert asyncio.all_tasks() == tasks
        if result.status == "done":
            break
        assert result.status == "cancelled"
        nodes = json.loads((tmp_path / result.run_id / "report.json").read_bytes())["parts"][0][
            "nodes"
        ]
        assert nodes[0]["status"] == "cancelled" and None not in [
            node["duration"] for node in nodes
        ]
        assert_paired(result.state.history)
        states.add(result.state.to_json())
    assert turns > 50 and len(states) > 5
    async with Thena(flow) as app:
        for state in states:
            assert (await app.run("Go on.", state=State.from_json(state))).output == "all done"
