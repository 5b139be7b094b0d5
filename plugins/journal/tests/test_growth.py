"""A record grows in step with its run, and other plugins work across attempts."""

import asyncio
import json

import pytest
from kit import agent, run

from thena_core import Agent, Context, ProviderError, Thena, Usage, Workflow, loop
from thena_core.testing import ScriptedProvider, tool_call
from thena_journal import Replay
from thena_live import Live
from thena_qdrant import Qdrant

USED = Usage(input_tokens=10, output_tokens=1, cost_usd=0.5)


async def read(page: int, ctx: Context):
    ctx.state.memory.append(f"Page {page} is read.")
    return "Text. " * 20


async def ask(ctx: Context):
    return ctx.pause()


def turns(count):
    calls = [tool_call("read", page=page) for page in range(count)]
    return agent(*calls, tool_call("ask"), "Done.", tools=[read, ask], max_turns=9999)


def rounds(count):
    def grow(ctx):
        shared, number = ctx.shared, len(ctx.shared["rows"])
        shared["rows"].append({"number": number})
        shared["copied"] = [*shared["copied"], number]
        shared["merged"] = {**shared["merged"], f"key {number}": number}
        shared["log"] += f"Round {number}.\n"
        shared["sorted"].append(-number)
        shared["sorted"].sort()
        shared["queue"] += ["a job", f"job {number}"]
        shared["queue"].pop(0)
        shared["recent"][number] = 1
        shared["recent"][number // 2] = shared["recent"].pop(number // 2)
        ctx.state.memory.append(f"Fact {number}.")
        return "Grown."

    def empty():
        lists = {name: [] for name in ("rows", "copied", "sorted", "queue")}
        return {**lists, "merged": {}, "recent": {}, "log": ""}

    growing = loop(grow, until=lambda ctx: len(ctx.shared["rows"]) == count, max_iterations=count)
    return Workflow("flow", growing, ask, shared=empty)


def items(count):
    async def item(ctx):
        ctx.shared.append(ctx.prompt)
        await asyncio.sleep(0)
        return ctx.prompt or ctx.pause()

    return Workflow("flow", lambda ctx: ctx.map(item, range(count)), shared=list)


@pytest.mark.parametrize("build", [turns, rounds, items])
@pytest.mark.parametrize("large", [False, pytest.param(True, marks=pytest.mark.servers)])
async def test_storage_is_linear(build, large, journal):
    full = {turns: 600, rounds: 2000, items: 5000}[build] if large else 120
    sizes = []
    for count in (full // 4, full):
        async with Thena(build(count), journal=journal) as app:
            paused = await app.run("Go.")
            result = await app.run(run_id=paused.run_id, answers={paused.pending[0].id: "Yes."})
            assert (await app.run(run_id=result.run_id)).state == result.state
        assert result.status == "done"
        sizes.append(len(json.dumps(journal.entries(result.run_id))) / count)
    assert sizes[1] < 1.15 * sizes[0]


async def test_an_agent_that_has_read_earlier_rounds_resumes_in_a_later_one(journal):
    writer = agent("One.", "Two.", tool_call("ask"), "Three.", name="writer", tools=[ask])
    editor = agent("Again.", "Again.", "Good.", name="editor")
    flow = loop(writer, editor, until=lambda ctx: ctx.output == "Good.")
    paused = await run(flow, journal=journal)
    answers = {paused.pending[0].id: "Yes."}
    result = await run(flow, journal=journal, run_id=paused.run_id, answers=answers)
    assert (result.output, result.usage.chat_calls) == ("Good.", 7)


async def test_with_other_plugins_on_a_resumed_run_is_one_that_never_paused(journal, tmp_path):
    async def embed(texts):
        return [[1.0, len(text)] for text in texts]

    def down(_):
        raise ProviderError("Overloaded.", retryable=True)

    async def attempts(run_id, answers, **options):
        pages = [tool_call("read", page=page) for page in range(6)]
        script = [
            tool_call("remember", text="Likes tea."),
            *pages,
            tool_call("ask"),
            *pages,
            "Done.",
        ]
        spare = ScriptedProvider(*script, usage=USED)
        summaries = ScriptedProvider(*[f"Summary {n}." for n in range(20)], usage=USED)
        reader = Agent("reader", provider=ScriptedProvider(down, down), tools=[read, ask])
        options |= {
            "window": {"max_messages": 10, "summarize": summaries},
            "fallback": [spare],
            "budget": {"max_tool_calls": 15},
            "report": {"dir": tmp_path / run_id},
        }
        memory = Qdrant(path=tmp_path / f"{run_id}-memory", embedder=embed, tools=True)
        for given in answers:
            plugins = [memory, Live(port=0, announce=False), *options.get("plugins", ())]
            async with Thena(reader, **{**options, "plugins": plugins}) as app:
                result = await app.run("Read.", run_id=run_id, answers=given)
                stored = [hit.text for hit in await memory.recall("tea")]
        assert any((tmp_path / run_id).iterdir())
        sent = [[each.text for each in request.messages] for request in spare.requests]
        return result.output, result.state, result.usage.cost_usd, stored, sent

    yes = {(await run(agent(tool_call("ask"), name="reader", tools=[ask]))).pending[0].id: "Yes."}
    expected = await attempts("whole", [yes])
    assert await attempts("parts", [{}, yes], journal=journal) == expected
    assert expected[1].extras
    replayed = await attempts("replay", [{}], plugins=[Replay(journal, "parts")])
    assert replayed == (*expected[:3], [], [])
