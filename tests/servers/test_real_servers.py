"""Whole tool loops on a real Ollama and a real llama-server, which conftest.py starts.

Their model is too small to choose a tool, but its template makes it repeat what follows "SAY ",
and a tool's result. So a call still passes through inference and the server's own parser.
"""

import dataclasses
import json
from contextlib import nullcontext
from functools import partial

import attrs
import pytest
from kit import add, results, run

from thena_anthropic import Anthropic
from thena_core import (
    Agent,
    Image,
    IncompleteReplyError,
    LimitError,
    ProviderError,
    Resources,
    Sampling,
    State,
    Thena,
)
from thena_core.testing import ProviderSuite
from thena_local import Local
from thena_ollama import Ollama
from thena_openai import OpenAI

pytestmark = [pytest.mark.servers, pytest.mark.timeout(900)]


WIRES = {
    "ollama": lambda urls: partial(Ollama, base_url=urls.ollama),
    "ollama_chat": lambda urls: partial(OpenAI, base_url=f"{urls.ollama}/v1"),
    "ollama_responses": lambda urls: partial(OpenAI, base_url=f"{urls.ollama}/v1", api="responses"),
    "ollama_messages": lambda urls: partial(Anthropic, base_url=urls.ollama),
    "llama_chat": lambda urls: partial(OpenAI, base_url=f"{urls.llama}/v1"),
    "llama_responses": lambda urls: partial(OpenAI, base_url=f"{urls.llama}/v1", api="responses"),
    "llama_messages": lambda urls: partial(Anthropic, base_url=urls.llama),
}
# On /v1, Ollama puts a temperature of 1 in place of the model's own.
GREEDY = Sampling(temperature=0, max_tokens=200)


def on(urls, wire, model="smol"):
    return WIRES[wire](urls)(model, sampling=GREEDY)


@pytest.fixture
def ollama(urls):
    return lambda model="smol": Ollama(model, base_url=urls.ollama)


@pytest.fixture
def server(request, urls):
    return partial(on, urls, request.param)


def only(*wires):
    return pytest.mark.parametrize("server", wires, indirect=True)


every_server = only(*WIRES)
# The other wires ignore a schema.
holding_to_a_schema = only("ollama", "ollama_chat", "ollama_responses", "llama_chat")


def say(name, **arguments):
    return f"SAY <tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def get_weather(city: str) -> str:
    """Get the weather."""
    return f"18C and cloudy in {city}"


@dataclasses.dataclass
class Verdict:
    approved: bool


@every_server
class TestConformance(ProviderSuite):
    @pytest.fixture(autouse=True)
    def choose(self, server):
        self.provider = server()

    def serving(self, *replies):
        return nullcontext(self.provider)

    def prompt_for(self, reply):
        for call in reply.message.tool_calls:
            return say(call.name, **call.arguments)
        return f"SAY {reply.message.text}"


@every_server
@pytest.mark.parametrize("streamed", [False, True])
async def test_a_tool_loop(server, streamed):
    async with Thena(Agent("a", provider=server(), tools=[get_weather])) as app:
        running = app.start(say("get_weather", city="Paris"), observe=streamed)
        deltas = [text async for text in running.text()]
        result = await running
    assert result.output == "18C and cloudy in Paris"
    assert result.state.history[1].tool_calls[0].source == "native"
    assert (result.usage.chat_calls, result.usage.tool_calls) == (2, 1)
    assert result.usage.input_tokens > result.usage.output_tokens > 0
    assert ("".join(deltas), len(deltas) > 1) == (result.output * streamed, streamed)


@holding_to_a_schema
async def test_typed_output_is_held_to_its_schema(server):
    result = await run(Agent("a", provider=server(), output=Verdict), "Is water wet?")
    assert isinstance(result.output.approved, bool)


@holding_to_a_schema
async def test_typed_output_and_tools_work_together(server):
    helper = Agent("a", provider=server(), tools=[get_weather], output=Verdict)
    result = await run(helper, say("get_weather", city="Paris"))
    assert results(result.state)[0].text == "18C and cloudy in Paris"
    assert isinstance(result.output, Verdict)


@every_server
async def test_the_token_cap_holds_and_is_named(server):
    with pytest.raises(IncompleteReplyError, match="max_tokens") as caught:
        await run(
            Agent("a", provider=server(), sampling=Sampling(max_tokens=2)), "SAY one two three four"
        )
    assert caught.value.result.usage.output_tokens == 2


@every_server
async def test_a_call_cut_by_the_cap_never_runs(server):
    helper = Agent(
        "a", provider=server(), tools=[get_weather], sampling=Sampling(max_tokens=25), max_fails=1
    )
    with pytest.raises((IncompleteReplyError, LimitError), match="max_tokens") as caught:
        await run(helper, say("get_weather", city="Llanfairpwllgwyngyll in north Wales"))
    assert caught.value.result.usage.tool_calls == 0


@only("ollama_messages", "llama_responses", "llama_messages")
async def test_where_a_schema_is_ignored_a_wrong_answer_is_never_the_output(server):
    helper = Agent("a", provider=server(), output=Verdict, max_fails=1)
    with pytest.raises(LimitError, match="does not fit"):
        await run(helper, "SAY yes")


@every_server
async def test_text_before_a_call_is_kept(server):
    prompt = say("get_weather", city="Paris").replace("SAY ", "SAY Checking. ")
    async with Thena(Agent("a", provider=server(), tools=[get_weather])) as app:
        result = await app.start(prompt)
    assert result.state.history[1].text.strip() == "Checking."
    assert result.usage.tool_calls == 1


async def test_a_run_stopped_in_a_tool_is_stored_and_continued_by_every_provider(urls):
    def get_weather(city: str, ctx):
        ctx.stop()

    providers = {wire: on(urls, wire) for wire in WIRES}
    providers["local"] = Local("HuggingFaceTB/SmolLM2-135M-Instruct", sampling=GREEDY)
    helper = Agent("a", provider=providers["ollama"], tools=[get_weather], tool_choice="required")
    async with Thena(helper) as begins, Thena(Agent("a", provider=helper.provider)) as goes_on:
        for first, provider in providers.items():
            stopped = await begins.run(say("get_weather", city="Paris"), provider=provider)
            assert stopped.status == "stopped", first
            for second, provider in providers.items():
                state = State.from_json(stopped.state.to_json())
                prompt = "Reply with one word: hello" if second == "local" else "SAY hello"
                continued = await goes_on.run(prompt, state=state, provider=provider)
                assert "hello" in continued.output.lower(), (first, second)


@only("llama_chat", "llama_responses", "llama_messages")
async def test_a_tools_image_is_refused_by_a_blind_model_and_never_dropped(server):
    def get_weather(city: str):
        return ["The map:", Image(b"picture")]

    helper = Agent("a", provider=attrs.evolve(server(), http={"retries": 0}), tools=[get_weather])
    with pytest.raises(ProviderError, match="image input|Input text"):
        await run(helper, say("get_weather", city="Paris"))


@every_server
async def test_a_stream_can_be_cancelled(server):
    async with Thena(Agent("a", provider=server())) as app:
        running = app.start("Tell me a very long story.")
        async for _ in running.text():
            running.cancel()
        assert (await running).status == "cancelled"


@pytest.mark.parametrize(
    ("server", "named"),
    [
        ("ollama", "context_size"),
        *[(wire, "context size") for wire in WIRES if wire.startswith("llama")],
    ],
    indirect=["server"],
)
async def test_a_prompt_longer_than_the_context_is_an_error(server, named):
    with pytest.raises(ProviderError, match=named):
        await run(Agent("a", provider=server()), "word " * 3000)


async def test_ollama_does_not_forget_the_prompt_to_make_room_for_the_answer(ollama):
    sampling = Sampling(context_size=256, max_tokens=400)
    with pytest.raises(IncompleteReplyError) as caught:
        await run(Agent("a", provider=ollama(), sampling=sampling), "Tell me a very long story.")
    assert caught.value.result.usage.output_tokens <= 256


async def test_ollama_swallows_an_unknown_call_and_that_is_never_the_answer(ollama):
    with pytest.raises(LimitError, match="empty"):
        await run(Agent("a", provider=ollama(), tools=[add], max_fails=1), say("nope", x=1))


async def test_ollama_names_the_fix_for_a_missing_model_a_wrong_address_and_a_blind_model(ollama):
    with pytest.raises(ProviderError, match="ollama pull absent"):
        await run(Agent("a", provider=ollama("absent")))
    with pytest.raises(ProviderError, match="no /v1"):
        await run(Agent("a", provider=Ollama("smol", base_url=f"{ollama().base_url}/v1")))
    with pytest.raises(ProviderError, match="cannot see"):
        await run(Agent("a", provider=ollama()), ["What is this?", Image(b"picture")])


@only("ollama", "ollama_chat")
async def test_embeddings_put_like_texts_together(server):
    async with Resources() as resources:
        cat, kitten, tax = await server("minilm").embed(["a cat", "a kitten", "tax law"], resources)
    assert len(cat) == 384
    assert sum(map(float.__mul__, cat, kitten)) > sum(map(float.__mul__, cat, tax))


async def test_ollama_refuses_to_embed_part_of_a_text(ollama):
    async with Resources() as resources:
        with pytest.raises(ProviderError, match="context_size"):
            await ollama("minilm").embed(["word " * 3000], resources)
