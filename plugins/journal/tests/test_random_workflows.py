"""A random workflow, paused, failed and cancelled at random, ends as one that was left alone."""

import asyncio
import collections
import itertools
import os
import random

import pytest

from thena_core import Agent, Context, Thena, Usage, Workflow, loop, parallel, tool
from thena_core.testing import ScriptedProvider, tool_call

# The two seeds beyond these have branches that both make one key.
SEEDS = int(os.environ.get("JOURNAL_SEEDS", "12"))
USED = Usage(input_tokens=3, output_tokens=1, cost_usd=0.25)


class Outage(BaseException):
    """No handler of the workflow's absorbs it."""


class World:
    """The `data` of all attempts: it decides the timing and the mishaps, and counts the work."""

    def __init__(self, seed, trouble):
        self.rng, self.trouble = random.Random(seed), trouble
        self.finished, self.run = collections.Counter(), None

    async def dawdle(self):
        for _ in range(self.rng.choice([0, 0, 1, 3, 9])):
            await asyncio.sleep(0)
        if self.rng.random() < self.trouble:
            if self.rng.random() < 0.3:
                raise Outage
            self.run.cancel()
            await asyncio.Event().wait()


def leave_marks(ctx, word):
    shared = ctx.shared
    shared["count"] += 1
    shared["words"].append(word)
    shared["rows"].append(row := {"word": word})
    shared["by_letter"].setdefault(word[0], []).append(word)
    shared["seen"].add(word)
    ctx.state.memory.append(word)
    return row


def new_shared():
    return {"count": 0, "words": [], "rows": [], "by_letter": {}, "seen": set()}


class Model:
    """Its reply follows from the request, so every attempt gets the same."""

    name = model = "model"

    def __init__(self, world, turns):
        self.world, self.turns = world, turns

    async def chat(self, request):
        await self.world.dawdle()
        since = itertools.takewhile(lambda each: each.role != "user", reversed(request.messages))
        said = [each.text for each in since]
        turn = sum(not text for text in said)
        reply = self.turns[turn] if turn < len(self.turns) else f"Read {len(''.join(said))}."
        self.world.finished["chat"] += 1
        return await ScriptedProvider(reply, usage=USED).chat(request)


class Builder:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), itertools.count()

    def name(self):
        return f"{self.rng.choice('abc')}{next(self.numbers)}"

    def step(self, depth):
        leaves, more = [self.function, self.function, self.agent], [self.composite, self.parent]
        return self.rng.choice(more * 3 + leaves if depth else leaves)(max(depth - 1, 0))

    def function(self, _):
        name, pauses = self.name(), self.rng.random() < 0.25

        async def step(ctx):
            row = leave_marks(ctx, name)
            await ctx.data.dawdle()
            row["answer"] = pauses and ctx.pause()
            ctx.data.finished[ctx.node.id] += 1
            return name, row["answer"]

        step.__name__ = name[0]
        return step

    def agent(self, depth):
        tools = [self.tool(f"t{n}") for n in range(2)]
        calls = [tool_call(each.name) for each in tools]
        if depth:
            tools.append(Workflow("expert", self.step(depth - 1)).as_tool("Asks."))
            calls.append(tool_call("expert", prompt="Help."))
        turns = [self.rng.sample(calls, self.rng.randint(1, 2)) for _ in range(2)]
        turns = turns[: self.rng.randint(0, 2)]
        return Agent(self.name(), provider=lambda ctx: Model(ctx.data, turns), tools=tools)

    def tool(self, name):
        function = self.function(0)

        async def call(ctx: Context):
            return await function(ctx)

        return tool(call, name=name, repeatable=True)

    def composite(self, depth):
        steps, name = [self.step(depth) for _ in range(self.rng.randint(1, 3))], self.name()
        twice = loop(*steps[:2], until=lambda _: False, max_iterations=2, on_exhausted=self.nothing)
        return self.rng.choice(
            [
                Workflow(name, *steps),
                parallel(*steps),
                parallel(*steps),
                twice,
                self.agent(depth + 1),
            ]
        )

    def nothing(self, ctx):
        return None

    def parent(self, depth):
        name, child, way = self.name(), self.step(depth), self.rng.randrange(4)
        limit, pauses = self.rng.choice([None, None, 2]), self.rng.random() < 0.2

        async def fails(ctx):
            await ctx.run(child)
            leave_marks(ctx, name)
            raise LookupError(name)

        async def parent(ctx):
            leave_marks(ctx, name)
            mine = ctx.shared[ctx.node.id] = []
            await ctx.data.dawdle()
            if way == 0:
                output = await ctx.map(child, ["x", "y", "z"], limit=limit)
            elif way == 1:
                output = await ctx.run(child, "again")
            elif way == 2:
                output = await ctx.run(parallel(child, lambda _: mine.append("child")))
            else:
                try:
                    await ctx.run(fails)
                except LookupError as error:
                    output = await ctx.run(self.nothing, str(error))
            mine.append(pauses and ctx.pause())
            await ctx.data.dawdle()
            return output

        return parent


async def attempts(flow, world, **options):
    """The result, and how many attempts it took."""
    answers = {}
    async with Thena(flow, **options) as app:
        for count in range(1, 500):
            world.run = app.start("go", data=world, run_id="r", answers=answers, observe=False)
            try:
                result = await world.run
            except Outage:
                continue
            if result.status == "done":
                return result, count
            asked = world.rng.sample(result.pending, len(result.pending))
            answers = {each.id: True for each in asked[: world.rng.choice([1, 99, 99])]}
    raise AssertionError("It never ends.")


def outcome(result):
    *output, shared = result.output
    unordered = {key: sorted(map(repr, shared[key])) for key in ("words", "rows", "seen")}
    unordered["by_letter"] = {key: sorted(each) for key, each in shared["by_letter"].items()}
    history = [(each.role, each.author, each.text) for each in result.state.history[:-1]]
    tokens = result.usage.input_tokens, result.usage.cost_usd
    return output, shared | unordered, history, sorted(result.state.memory), tokens


@pytest.mark.parametrize("seed", sorted({*range(SEEDS), 39, 173}))
async def test_it_ends_as_if_nothing_had_happened(seed, journal, monkeypatch):
    builder = Builder(seed)
    steps = parallel(builder.step(2), builder.step(2)), builder.step(2)
    flow = Workflow("flow", *steps, lambda ctx: [ctx.output, ctx.shared], shared=new_shared)
    calm = World(seed, 0)
    with monkeypatch.context() as patch:
        patch.setattr(Context, "pause", lambda *_: True)
        expected, _ = await attempts(flow, calm)
    world = World(seed, min(0.2, 2 / calm.finished.total()))
    result, _ = await attempts(flow, world, journal=journal)
    for found, wanted in zip(outcome(result), outcome(expected), strict=True):
        assert found == wanted
    assert world.finished == calm.finished
