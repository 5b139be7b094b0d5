"""An agent that comes again in a run goes on from what was measured for it before."""

import asyncio
import gc
import random
import zlib

import attrs
import pytest
from kit import reply, run

from thena_core import Agent, Context, Message, Request, Workflow, loop, parallel
from thena_core.testing import tool_call
from thena_window import _tokens
from thena_window._view import View


class Chatty:
    """Its reply follows from the request, and it lets other branches in."""

    name = model = "chatty"

    def __init__(self):
        self.heard = []

    async def chat(self, request):
        self.heard.append(request.messages)
        dice = random.Random(zlib.crc32(repr(request.messages).encode()))
        for _ in range(dice.randrange(3)):
            await asyncio.sleep(0)
        if request.tools and dice.random() < 0.4:
            call = tool_call(dice.choice(request.tools).name, size=dice.randrange(300))
            return reply("", call)
        return reply("word " * dice.randrange(1, 60))


async def read(size: int) -> str:
    return "page " * size


def rounds(count, *steps):
    async def repeat(ctx):
        for _ in range(count):
            for step in steps:
                await ctx.run(step)

    return repeat


def fan_out(step):
    async def each(ctx):
        await ctx.map(step, ["One.", "Two.", "Two."])

    return each


def random_step(dice, model, depth):
    """Its agents have only two names between them."""
    if depth == 0:
        name = dice.choice("ab")

        async def delegate(size: int, ctx: Context) -> str:
            await ctx.chat(Request(messages=[Message(role="user", content="why " * size)]))
            return await ctx.run(Agent(name, provider=model), dice.choice([None, "Help."]))

        return Agent(
            name, provider=model, instructions="Be brief.", tools=[read, delegate], max_turns=99
        )

    async def edit(ctx):
        if history := ctx.state.history:
            at = dice.randrange(min(3, len(history)))
            history[at] = attrs.evolve(history[at], content="Edited.", author=None)

    async def speak(ctx):
        ctx.state.history.append(Message(role="user", content="And another thing."))

    one, other = (random_step(dice, model, depth - 1) for _ in range(2))
    return dice.choice(
        [
            loop(one, other, until=lambda ctx: dice.random() < 0.3, max_iterations=99),
            rounds(2, one, dice.choice([edit, speak]), other),
            parallel(Workflow("left", one), Workflow("right", other)),
            Workflow("flow", one, fan_out(other)),
        ]
    )


async def all_that_is_sent(seed, **options):
    dice, model = random.Random(seed), Chatty()
    window = {
        "max_tokens": dice.choice([1000, 2500]),
        "max_messages": dice.choice([None, 9, 20]),
        "max_tool_chars": dice.choice([None, 400]),
        "summarize": dice.random() < 0.5,
    }
    result = await run(rounds(2, random_step(dice, model, 3)), window=window, **options)
    return model.heard, result.state


@pytest.mark.parametrize("seed", range(8))
async def test_any_workflow_sends_what_it_would_if_each_task_began_afresh(seed, monkeypatch):
    going_on = await all_that_is_sent(seed)
    monkeypatch.setattr(Context, "kept", lambda self, key: None)
    assert going_on == await all_that_is_sent(seed)


async def test_an_edit_far_back_between_two_rounds_is_seen():
    async def edit(ctx):
        ctx.state.history[4] = Message(role="user", content="The new task.")

    model = Chatty()
    writer = Agent("writer", provider=model)
    await run(Workflow("flow", rounds(20, writer), edit, writer), window={"max_messages": 6})
    assert "The new task." in [message.text for message in model.heard[-1]]


@pytest.mark.parametrize(
    "shape",
    [
        lambda a, b: rounds(40, a, b),
        lambda a, b: rounds(40, parallel(a, b)),
        lambda a, b: parallel(Workflow("left", rounds(40, a)), Workflow("right", rounds(40, a))),
        lambda a, b: fan_out(rounds(40, a, b)),
    ],
)
async def test_a_round_measures_only_what_is_new(shape, monkeypatch):
    model, measured, measure = Chatty(), [], _tokens.in_message
    monkeypatch.setattr(_tokens, "in_message", lambda each: measured.append(each) or measure(each))
    step = shape(Agent("a", provider=model), Agent("b", provider=model))
    await run(step, window={"max_tokens": 10**6})
    assert len(measured) < 6 * len(model.heard)


async def test_the_views_of_finished_branches_are_let_go():
    async def count(ctx):
        gc.collect()
        return sum(type(each) is View for each in gc.get_objects())

    speaker = Agent("a", provider=Chatty())
    items = rounds(10, fan_out(Workflow("item", speaker)))
    result = await run(Workflow("flow", items, speaker, count), window={"max_tokens": 1000})
    assert result.output == 1
