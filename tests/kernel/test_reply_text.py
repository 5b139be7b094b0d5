"""Reasoning tags, calls that come as text, and what a streaming listener sees of both."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import add, agent, results, run, streamed

from thena_core import Thena

CALL = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"


@pytest.mark.parametrize(
    ("text", "left", "count"),
    [
        (CALL, "", 1),
        (f"```json\n{CALL}\n```", "", 1),
        (f"[{CALL}, {CALL}]", "", 2),
        (CALL.replace("arguments", "parameters"), "", 1),
        (f'{{"type": "function", "function": {CALL}}}', "", 1),
        ('{"name": "add", "arguments": "{\\"a\\": 1, \\"b\\": 2}"}', "", 1),
        (f"Let me see.\n{TAGGED}\n{TAGGED}", "Let me see.", 2),
        (f"<tool_call>\n{CALL}\n", "", 1),
        (f"<think>{TAGGED}</think>{TAGGED}", "", 1),
        (f"```xml\n{TAGGED}\n```", "", 1),
    ],
)
async def test_a_call_written_as_text_is_rescued_and_not_streamed(text, left, count):
    async with Thena(agent(streamed(*text), "ok", tools=[add])) as app:
        running = app.start("go")
        result = await running
        heard = [event.content async for event in running.events() if event.phase == "text"]
    asked = result.state.history[1]
    assert (asked.text, [call.source for call in asked.tool_calls]) == (left, ["rescued"] * count)
    assert [message.text for message in results(result.state)] == ["3"] * count
    assert "".join(heard[:-1]).strip() == left


@pytest.mark.parametrize(
    "text",
    [
        f"You could send {CALL} to it.",
        f"{CALL} is what I would send.",
        f"Like this:\n```json\n{CALL}\n```",
        f"Like this:\n```\n{TAGGED}\n```",
        f"Like this:\n~~~\n{TAGGED}\n~~~",
        f"The page said:\n> {TAGGED}",
        f"Write `{TAGGED}` for that.",
        f"Write ``{TAGGED}`` for that.",
        f'The page said "{TAGGED}" and I ignored it.',
        CALL.replace("add", "other"),
        TAGGED.replace("add", "other"),
        '{"name": "add"}',
        '{"name": "add", "arguments": {}, "score": 1}',
        "<tool_call>{broken</tool_call>",
        "[]",
        "<thinker> is a word",
        "Models write <think>this</think> first.",
    ],
)
async def test_anything_else_is_the_answer(text):
    result = await run(agent(text, tools=[add]))
    assert (result.output, result.usage.tool_calls) == (text, 0)


async def test_think_blocks_are_reasoning():
    result = await run(agent("\n<think>one</think> <think>two</think>\n\nAnswer"))
    assert (result.output, result.state.history[-1].reasoning) == ("Answer", "one\n\ntwo")


async def test_text_that_cannot_be_a_call_is_not_held_back():
    deltas = ['{"approved": true, "why": "it is all fine"', ", ", '"n": 1}']
    async with Thena(agent(streamed(*deltas), tools=[add])) as app:
        assert [text async for text in app.start("go").text()] == deltas


PIECES = [
    "<think>",
    "</think>",
    "<thinker>",
    "<",
    "<tool_call>",
    "`",
    "```",
    "{",
    "word",
    " ",
    "\n",
]


@given(st.lists(st.sampled_from(PIECES), max_size=10), st.integers(1, 9), st.booleans())
def test_the_streamed_text_is_the_answer_however_it_is_split(pieces, size, tools):
    text = "".join(pieces) + "</think>end"
    deltas = [text[at : at + size] for at in range(0, len(text), size)]

    async def listen():
        async with Thena(agent(streamed(*deltas), tools=[add] if tools else [])) as app:
            running = app.start("go")
            events = [event async for event in running.events()]
            return events, (await running).output

    events, output = asyncio.run(listen())
    assert "".join(event.content for event in events if event.phase == "text") == output
    assert not [event for event in events if event.phase == "reset"]
