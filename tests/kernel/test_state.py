import copy
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import add, agent, run, said

from thena_core import (
    ConversionError,
    Image,
    Message,
    Opaque,
    Reply,
    Request,
    Sampling,
    State,
    ToolCall,
    ToolResult,
    Usage,
    from_json,
    to_json,
    tool,
)
from thena_core.testing import ScriptedProvider

EVERYTHING = State(
    history=[
        Message(role="user", content=("Où ?", Image(b"\x89PNG", "image/png"))),
        Message(
            role="assistant",
            author="guide",
            reasoning="Look it up.",
            opaque=Opaque(provider="openai:host:model", data={"signature": "abc"}),
            tool_calls=[
                ToolCall(id="a", name="find", arguments={"n": [10**30]}, source="rescued"),
                ToolCall(id="b", name="find", problem="Cut short."),
            ],
        ),
        Message(role="tool", content="Paris", call_id="a", author="guide"),
        Message(role="tool", content="Not run.", call_id="b", is_error=True, author="guide"),
        Message(role="assistant", content="Paris.", author="guide"),
    ],
    tasks=["answer"],
    memory=["speaks French"],
)


def test_format_version_1_opens_whole():
    assert State.from_json((Path(__file__).parent / "state-v1.json").read_bytes()) == EVERYTHING


@given(st.text(), st.binary(), st.lists(st.text()))
def test_any_state_survives_json(text, picture, items):
    history = [
        Message(role="user", content=text),
        Message(role="user", content=[text, Image(picture)]),
    ]
    state = State(history + EVERYTHING.history, items, items)
    assert State.from_json(state.to_json()) == state


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"version": 2}', "version 2.*upgrade"),
        ('{"history": []}', "version None"),
        ('{"version": 1, "history": [{"role": "robot"}]}', r"state.history\[0\].role"),
        ('{"version": 1, "hist', "Not valid JSON"),
        ("[" * 100_000, "Not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_a_stored_state_is_refused(text, complaint):
    with pytest.raises(ConversionError, match=complaint):
        State.from_json(text)


@pytest.mark.parametrize(
    "value",
    [
        ToolResult(content=[Image(b"x")], is_error=True),
        Reply(message=EVERYTHING.history[1], usage=Usage(cost_usd=0.5), finish_reason="length"),
        Request(
            messages=EVERYTHING.history,
            tools=[tool(add).spec],
            sampling=Sampling(stop="x", extra={"a": 1}),
            provider=ScriptedProvider(),
            on_text=print,
        ),
    ],
)
def test_what_plugins_handle_survives_json(value):
    assert from_json(to_json(value), type(value)) == value


async def test_a_conversation_continues_and_the_given_state_is_never_changed():
    async def remember(ctx):
        ctx.state.memory.append("new")
        return await ctx.run(helper)

    helper = agent("one", "two")
    first = await run(remember, "a")
    stored = first.state.to_json()
    second = await run(remember, "b", state=first.state)
    assert first.state.to_json() == stored
    assert second.state.memory == ["new", "new"]
    assert said(helper.provider.requests[1])[1:] == [
        ("user", "a"),
        ("assistant", "one"),
        ("user", "b"),
    ]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda state: pickle.loads(pickle.dumps(state))])
async def test_a_copied_state_can_be_continued(clone):
    helper = agent("ok")
    await run(helper, state=clone(EVERYTHING))
    assert said(helper.provider.requests[0])[-2] == ("user", "[Output of guide]\nParis.")


async def test_a_mapping_is_a_state_and_a_wrong_one_names_the_field():
    helper = agent("ok")
    await run(helper, state={"history": [{"role": "user", "content": "hi"}]})
    assert said(helper.provider.requests[0]) == [("user", "hi"), ("user", "go")]
    with pytest.raises(ConversionError, match="Did you mean 'history'"):
        await run(helper, state={"histroy": []})
    with pytest.raises(ConversionError, match="state.memory: expected a list"):
        await run(helper, state=State(memory="one fact"))
