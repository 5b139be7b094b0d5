"""A real `kill -9` at every node in turn, and a resume in another process."""

import asyncio
import collections
import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from thena_core import Agent, Context, Thena, Usage, Workflow, hookimpl, loop, parallel, tool
from thena_core.testing import ScriptedProvider, tool_call


@dataclasses.dataclass
class Verdict:
    good: bool
    notes: list[str]


@dataclasses.dataclass
class Desk:
    rounds: int = 0
    found: dict = dataclasses.field(default_factory=dict)


class Fate:
    """Writes down each moment of each node, and kills the process at one of them."""

    order = -1000  # Outside the journal, so that an end that it sees has been recorded.

    def __init__(self, diary, fatal):
        self.diary, self.fatal = os.open(diary, os.O_WRONLY | os.O_APPEND | os.O_CREAT), fatal

    def at(self, moment):
        os.write(self.diary, f"{moment}\n".encode())
        if moment == self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    async def around(self, ctx, work):
        self.at(f"start {ctx.node.id}")
        outcome = await work()
        self.at(f"end {ctx.node.id}")
        return outcome

    @hookimpl
    async def thena_step(self, ctx, call_next):
        return await self.around(ctx, call_next)

    @hookimpl
    async def thena_chat(self, ctx, request, call_next):
        return await self.around(ctx, lambda: call_next(request))

    @hookimpl
    async def thena_tool_call(self, ctx, call, call_next):
        return await self.around(ctx, lambda: call_next(call))


class Model:
    name = model = "model"
    order = 1000

    @hookimpl
    async def thena_chat(self, ctx, request, call_next):
        inside(ctx)
        return await call_next(request)

    def __init__(self, *replies):
        self.replies = replies

    async def chat(self, request):
        roles = [each.role for each in request.messages]
        turn = roles[len(roles) - roles[::-1].index("user") :].count("assistant")
        used = Usage(input_tokens=len(roles), output_tokens=1, cost_usd=0.25)
        return await ScriptedProvider(self.replies[turn], usage=used).chat(request)


def inside(ctx):
    ctx.data.at(f"inside {ctx.node.id}")


@tool(repeatable=True)
def search(topic: str, ctx: Context):
    ctx.shared.found.setdefault("search", []).append(topic)
    inside(ctx)
    return f"Much on {topic}."


@tool(repeatable=True)
async def note(text: str, ctx: Context):
    ctx.state.memory.append(text)
    await asyncio.sleep(0)
    inside(ctx)


async def pay(ctx: Context):
    inside(ctx)
    return "Paid."


async def measure(ctx):
    ctx.shared.found[ctx.prompt] = len(ctx.prompt)
    await asyncio.sleep(0)
    inside(ctx)
    return ctx.prompt.upper()


async def fan_out(ctx):
    ctx.state.tasks.append("measure")
    sizes = await ctx.map(measure, ["a", "bb"])
    inside(ctx)
    return tuple(sizes)


def count(ctx):
    ctx.shared.rounds += 1
    inside(ctx)
    return ctx.output


def finish(ctx):
    return ctx.output, ctx.shared


expert = Agent("expert", provider=Model(tool_call("note", text="deep"), "42"), tools=[note])
CALLS = [tool_call("expert", prompt="Why?"), tool_call("note", text="first")]
lead = Agent("lead", provider=Model(CALLS, "Led."), tools=[note, expert.as_tool("Asks.")])
CHECKS = tool_call("search", topic="tea"), '{"good": true, "notes": ["fine"]}'
judge = Agent("judge", provider=Model(*CHECKS), tools=[search], output=Verdict)
cashier = Agent("cashier", provider=Model(tool_call("pay"), "Settled."), tools=[pay])
rounds = loop(judge, count, until=lambda ctx: ctx.shared.rounds == 2)
FLOW = Workflow("flow", parallel(lead, fan_out), cashier, rounds, finish, shared=Desk)


def in_a_child(database, run_id, fatal):
    """The result, or `None` if the process was killed."""
    if not (child := os.fork()):
        try:
            app = Thena(FLOW, journal=database, plugins=[fate := Fate(run_id, fatal), Model()])
            result = app.run_sync("go", run_id=run_id, data=fate)
            Path("result").write_bytes(pickle.dumps((result.output, result.state, result.usage)))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), fatal
    return None if code else pickle.loads(Path("result").read_bytes())


def check(database, run_id, fatal_moments, expected):
    for fatal in fatal_moments:
        assert in_a_child(database, run_id, fatal) is None, fatal
    output, state, usage = in_a_child(database, run_id, None)
    diary = Path(run_id).read_text().splitlines()
    ended = set()
    for moment, node in map(str.split, diary):
        assert not (moment == "inside" and node in ended), f"{node} ran again, {fatal_moments}"
        ended |= {node} if moment == "end" else set()

    [paid] = [at for at, each in enumerate(state.history) if each.author == "cashier"][1:2]
    assert collections.Counter(diary)["inside flow/cashier/pay"] == 1
    if "inside flow/cashier/pay" in fatal_moments:
        assert "outcome is unknown" in state.history[paid].text
        state.history[paid] = expected[1].history[paid]

    def without_ids(state):
        said = [(each.role, each.author, each.text, each.is_error) for each in state.history[:-1]]
        return said, sorted(state.memory), state.tasks

    assert (output, without_ids(state)) == (expected[0], without_ids(expected[1])), fatal_moments
    # A call that was in flight may have been counted too.
    repeated = len([each for each in diary if each.startswith("inside")]) - expected[3]
    whole = expected[2]
    assert (usage.input_tokens, usage.cost_usd) == (whole.input_tokens, whole.cost_usd)
    extra = usage.chat_calls - whole.chat_calls, usage.tool_calls - whole.tool_calls
    assert min(extra) >= 0 and sum(extra) <= repeated, (fatal_moments, extra, repeated)


def main(database, which):
    expected = in_a_child(False, "whole", None)
    moments = Path("whole").read_text().splitlines()
    expected = (*expected, len([each for each in moments if each.startswith("inside")]))
    with Thena(FLOW, journal=database) as app:  # So that no child has anything left to import.
        app.run_sync("go", data=Fate("imports", None))
    plans = [[each] for each in moments]
    if which == "several":
        insides = [each for each in moments if each.startswith("inside")]
        later = [each for each in insides if "parallel" not in each]
        plans = [[first, *later[at % 2 :: 2]] for at, first in enumerate(insides[: -len(later)])]
    elif which == "some":
        plans = [*plans[::7], ["inside flow/cashier/pay", "inside flow/loop/count"]]
    for number, plan in enumerate(plans):
        check(database, f"run-{number}", plan, expected)
    print(len(plans))


def crashes(database, which, folder):
    command = [sys.executable, __file__, database, which]
    return int(subprocess.check_output(command, cwd=folder, timeout=110))


def test_a_kill_at_some_moments(tmp_path):
    assert crashes(tmp_path / "journal.db", "some", tmp_path) > 10


@pytest.mark.servers
def test_a_kill_at_every_moment_of_every_node(database, tmp_path):
    assert crashes(database, "every", tmp_path) > 70


@pytest.mark.servers
def test_several_kills_in_one_run(database, tmp_path):
    assert crashes(database, "several", tmp_path) > 5


if __name__ == "__main__":
    main(*sys.argv[1:])
