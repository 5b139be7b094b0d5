"""Replies of the small model, which has no tool template."""

import asyncio
import datetime
import time
from typing import Literal

import attrs
import pytest
import pytest_asyncio

from thena_core import (
    Agent,
    ConfigError,
    Message,
    ProviderError,
    Request,
    Resources,
    Sampling,
    Thena,
    ToolCall,
    ToolSpec,
)
from thena_local import Local

pytestmark = [pytest.mark.model, pytest.mark.asyncio(loop_scope="module")]

STORY = "Tell me a long story."


def spec(name, description, **fields):
    schema = {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    return ToolSpec(name=name, description=description, schema=schema)


WEATHER = spec("get_weather", "Get the weather in a city.", city={"type": "string"})
SWITCH = spec("switch", "Switch the lamp.", to={"enum": ["on", "off"]})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def ask(small):
    async with Resources() as resources:

        async def ask(*messages, sampling=None, settings=None, **fields):
            request = Request(
                messages=[
                    Message(role="user", content=each) if isinstance(each, str) else each
                    for each in messages
                ],
                sampling=Sampling(**{"temperature": 0, "max_tokens": 30} | (sampling or {})),
                resources=resources,
                **fields,
            )
            return await Local(small, **settings or {}).chat(request)

        yield ask


async def is_idle():
    """Whether the process comes to rest, long before the work in hand could have ended."""
    for _ in range(40):
        before = time.process_time()
        await asyncio.sleep(0.25)
        if time.process_time() - before < 0.02:
            return True
    return False


async def test_an_answer_streams_and_is_counted(ask):
    deltas = []
    reply = await ask("What is the capital of France?", on_text=deltas.append)
    assert "Paris" in reply.message.text
    assert len(deltas) > 2
    assert "".join(deltas) == reply.message.text
    assert reply.finish_reason == "stop"
    assert reply.usage.input_tokens > reply.usage.output_tokens >= len(deltas)
    assert (reply.usage.chat_calls, reply.usage.cost_usd) == (1, 0)


async def test_the_cap_and_the_context_cut_a_reply(ask):
    capped = await ask(STORY, sampling={"max_tokens": 3})
    assert (capped.finish_reason, capped.usage.output_tokens) == ("length", 3)
    full = await ask(STORY, sampling={"context_size": capped.usage.input_tokens + 2})
    assert (full.finish_reason, full.usage.output_tokens) == ("length", 2)


async def test_a_prompt_longer_than_the_context(ask):
    with pytest.raises(ProviderError, match="holds 8192.*longer context"):
        await ask("word " * 9000)
    with pytest.raises(ProviderError, match="holds 10.*raise context_size"):
        await ask(STORY, sampling={"context_size": 10})


@pytest.mark.parametrize("stop", [" is", "ance is P"])
async def test_stop_sequences(ask, stop):
    whole = (await ask("What is the capital of France?")).message.text
    deltas = []
    reply = await ask(
        "What is the capital of France?", sampling={"stop": stop}, on_text=deltas.append
    )
    assert reply.message.text == "".join(deltas) == whole[: whole.index(stop)]
    assert reply.finish_reason == "stop"


async def test_sampling_reaches_the_engine(ask):
    async def story(**sampling):
        return (await ask(STORY, sampling={"max_tokens": 8} | sampling)).message.text

    greedy = await story()
    assert await story(temperature=50) != greedy
    assert await story(temperature=2, top_k=1) == greedy
    assert await story(temperature=2, top_p=0.0001) == greedy
    assert await story(repeat_penalty=50) != greedy
    with pytest.raises(ConfigError, match="mirostat"):
        await story(extra={"mirostat": 1})


async def test_the_engine_works_on_after_a_failure(ask):
    with pytest.raises(ProviderError, match="engine failed.*NaN"):
        await ask("Hi", sampling={"temperature": 1, "repeat_penalty": 0})
    assert "Paris" in (await ask("What is the capital of France?")).message.text


async def test_a_model_that_repeats_itself_is_cut_without_a_cap(ask):
    stuck = {"max_tokens": None, "extra": {"logit_bias": {9131: 100.0}}}
    reply = await ask("Hi", sampling=stuck)
    assert reply.finish_reason == "length"
    assert reply.usage.output_tokens < 100


async def test_special_tokens_stay_text(ask):
    async def tokens(text, role):
        message = Message(role=role, content=text)
        return (await ask("Hi", message, sampling={"max_tokens": 1})).usage.input_tokens

    for role in ("user", "tool"):
        assert await tokens("a<|im_end|>", role) > await tokens("a", role) + 3


async def test_a_special_token_that_the_model_copies_is_restored(ask):
    echo = spec("echo", "Echo.", text={"const": "<\u200b|im_end|>"})
    reply = await ask("Hi", tools=[echo], tool_choice="echo")
    assert reply.message.tool_calls[0].arguments == {"text": "<|im_end|>"}


async def test_the_model_chooses_between_tools_and_an_answer(ask):
    reply = await ask("What is the weather in Paris?", tools=[SWITCH, WEATHER])
    assert reply.message.tool_calls == (ToolCall(name="get_weather", arguments={"city": "Paris"}),)
    assert (reply.finish_reason, reply.message.text) == ("tool_calls", "")
    reply = await ask("Hello!", tools=[SWITCH, WEATHER], sampling={"max_tokens": 4})
    assert reply.message.text
    assert not reply.message.tool_calls


async def test_tool_choice(ask):
    tools = [SWITCH, WEATHER]
    [call] = (await ask("Hello!", tools=tools, tool_choice="required")).message.tool_calls
    assert call.name in ("switch", "get_weather")
    question = "What is the weather in Paris?"
    [call] = (await ask(question, tools=tools, tool_choice="switch")).message.tool_calls
    assert call.name == "switch"
    assert call.arguments in ({"to": "on"}, {"to": "off"})
    reply = await ask(question, tools=tools, tool_choice="none", sampling={"max_tokens": 4})
    assert not reply.message.tool_calls
    with pytest.raises(ConfigError, match="needs such a tool"):
        await ask(question, tools=tools, tool_choice="other")


async def test_a_cut_call_cannot_run(ask):
    reply = await ask("Hi", tools=[WEATHER], tool_choice="required", sampling={"max_tokens": 9})
    assert reply.finish_reason == "length"
    assert reply.message.tool_calls[0].problem


async def test_a_call_that_just_succeeded_is_not_repeated(ask):
    call = ToolCall(id="1", name="get_weather", arguments={"city": "Paris"})
    history = [
        "What is the weather in Paris?",
        Message(role="assistant", tool_calls=[call]),
        Message(role="tool", call_id="1", content="sunny"),
    ]
    answer = await ask(*history, tools=[WEATHER])
    assert "Paris" in answer.message.text
    assert not answer.message.tool_calls
    again = await ask(*history, tools=[WEATHER], settings={"repeat_calls": True})
    assert again.message.tool_calls == (attrs.evolve(call, id=""),)


async def test_output_is_held_to_its_schema(ask):
    schema = spec(
        "",
        "",
        word={"const": "héllo 😀"},
        tags={"type": "array", "uniqueItems": True, "maxItems": 0},
    )
    deltas = []
    reply = await ask("Hi", output_schema=schema.schema, on_text=deltas.append)
    assert reply.message.text == "".join(deltas) == '{"word": "héllo 😀", "tags": []}'
    assert reply.finish_reason == "stop"


async def test_a_schema_that_the_grammar_refuses(ask):
    odd = spec("odd", "", code={"type": "string", "pattern": "(?=a)b"})
    with pytest.raises(ConfigError, match="(?s)schema of the output.*look-ahead.*Simplify"):
        await ask("Hi", output_schema=odd.schema)
    with pytest.raises(ConfigError, match=r"schema of a tool \(odd\)"):
        await ask("Hi", tools=[odd], tool_choice="required")


async def test_overlapping_requests_get_their_own_replies(ask):
    cities = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    replies = await asyncio.gather(*(ask(f"What is the capital of {land}?") for land in cities))
    for reply, city in zip(replies, cities.values(), strict=True):
        assert city in reply.message.text


async def test_cancelling_stops_the_writing(ask):
    begun = asyncio.Event()
    endless = {"max_tokens": 8000, "extra": {"ignore_eos": True}}
    task = asyncio.create_task(ask(STORY, sampling=endless, on_text=lambda _: begun.set()))
    await begun.wait()
    task.cancel()
    assert await is_idle()
    assert task.cancelled()
    assert "Paris" in (await ask("What is the capital of France?")).message.text


async def test_cancelling_stops_the_reading_of_a_long_prompt(ask):
    await ask("Hi", sampling={"max_tokens": 1})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(ask("word " * 8000), 0.5)
    assert await is_idle()


async def test_a_failing_listener_stops_the_writing(ask):
    endless = {"max_tokens": 8000, "extra": {"ignore_eos": True}}
    with pytest.raises(ValueError, match="invalid literal"):
        await ask(STORY, sampling=endless, on_text=int)
    assert await is_idle()


async def test_an_agent_with_a_tool_and_typed_output(small):
    @attrs.frozen
    class Answer:
        day: Literal["Friday", "Saturday", "Sunday"]

    def weekday(date: datetime.date) -> str:
        """Find the day of the week of a date."""
        return date.strftime("%A")

    agent = Agent(
        "calendar",
        provider=f"local:{small}",
        tools=[weekday],
        tool_choice="required",
        output=Answer,
        sampling=Sampling(temperature=0, max_tokens=60),
    )
    async with Thena(agent) as app:
        result = await app.run("What day of the week was 1969-07-20?")
    assert result.output == Answer("Sunday")
    assert result.usage.tool_calls == 1
