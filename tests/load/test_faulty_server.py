"""A server that fails one request in five, in each way that servers do, on every wire."""

import asyncio
import random
from collections import Counter

import aiohttp
import pytest
from kit import assert_paired

from thena_anthropic import Anthropic
from thena_core import Agent, Context, ProviderError, Thena, tool
from thena_http.testing import Server, chunks, drop, stall, status
from thena_ollama import Ollama
from thena_openai import OpenAI

TURNS, WORDS = 3, 20
WIRES = {
    "chat": lambda url: OpenAI("m", base_url=f"{url}/v1"),
    "responses": lambda url: OpenAI("m", base_url=f"{url}/v1", api="responses"),
    "anthropic": lambda url: Anthropic("m", base_url=url),
    "ollama": lambda url: Ollama("m", base_url=url),
}
FAULTS = {
    "429": lambda *_: status(429, retry_after="0"),
    "500": lambda *_: status(500),
    "proxy page": lambda *_: aiohttp.web.Response(status=502, text="<h1>Bad Gateway</h1>"),
    "reset": lambda *_: drop,
    "stall": lambda *_: stall,
    "cut, then closed": lambda part, kind: chunks(part, kind=kind),
    "cut, then reset": lambda part, kind: chunks(part, 0.001, kind=kind, then=drop),
    "cut, then stalled": lambda part, kind: chunks(part, kind=kind, then=stall),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("wire", WIRES)
async def test_each_run_ends_right_or_with_a_typed_error_and_no_tool_runs_twice(url, sized, wire):
    runs, chance, injected, executed = sized(100, 3000), random.Random(1), Counter(), Counter()

    async def lookup(key: str, limit: int, ctx: Context) -> str:
        executed[ctx.run_id, key] += 1
        return "found"

    async def unreliable(request):
        async with upstream.post(url + request.path, data=await request.read()) as response:
            body, kind = await response.read(), response.content_type
        if chance.random() >= 0.2:
            return chunks(body, kind=kind)
        injected[fault := chance.choice(list(FAULTS))] += 1
        return FAULTS[fault](body[: chance.randrange(1, len(body))], kind)

    async def one(number):
        async with at_once:
            running = app.start(f"{TURNS} {WORDS}", observe=number % 2 == 0)
            try:
                heard = "".join([text async for text in running.text()])
            except ProviderError as error:
                assert error.retryable
                assert_paired(error.result.state.history)
                return "error"
            result = await running
            assert result.output == "word " * WORDS == (heard if number % 2 == 0 else result.output)
            assert result.usage.tool_calls == TURNS
            return "answer"

    tools, at_once = [tool(lookup, name=f"lookup{n}") for n in range(TURNS)], asyncio.Semaphore(50)
    http = {"retries": 2, "backoff": 0.001, "silence_timeout": 0.5}
    async with aiohttp.ClientSession() as upstream, Server(*[unreliable] * runs * 12) as server:
        async with Thena(
            Agent("a", instructions="Look.", provider=WIRES[wire](server.url), tools=tools),
            http=http,
        ) as app:
            endings = Counter(await asyncio.gather(*map(one, range(runs))))
    print(f"{wire}: {dict(endings)}, after {injected.total()} faults")
    assert set(executed.values()) == {1}
    assert injected.keys() == FAULTS.keys() and endings["answer"] > runs / 2
