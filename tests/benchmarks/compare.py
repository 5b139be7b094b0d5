"""Client CPU for each run: Thena beside the floor, in alternating rounds of one process."""

import argparse
import asyncio
import statistics
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from floor import INSTRUCTIONS, Floor, make_tools

from thena_anthropic import Anthropic
from thena_core import Agent, Thena
from thena_ollama import Ollama
from thena_openai import OpenAI


class Work(NamedTuple):
    runs: int
    at_once: int = 1
    turns: int = 5
    tools: int = 8
    result_bytes: int = 20
    tokens: int = 5


WORK = {
    "5 turns, 20 at once": Work(runs=400, at_once=20),
    "5 turns, one at a time": Work(runs=200),
    "5 turns, 80 tools": Work(runs=200, at_once=20, tools=80),
    "60 turns, 2 KB results": Work(runs=10, turns=60, result_bytes=2000),
    "600 turns, 2 KB results": Work(runs=1, turns=600, result_bytes=2000),
    "5 turns, 1 MB results": Work(runs=5, result_bytes=1_000_000),
    "2,000 tokens": Work(runs=20, turns=0, tokens=2000),
    "20,000 tokens": Work(runs=3, turns=0, tokens=20_000),
}
# Each way in, and the floor that it is held against.
WAYS = dict.fromkeys(["run", "run_sync", "ollama", "responses", "anthropic"], "floor")
WAYS |= dict.fromkeys(["start", "responses, start", "anthropic, start"], "streaming floor")


async def measure(url, work, rounds):
    tools = make_tools(work.tools, "x" * work.result_bytes)
    prompt, expected = f"{work.turns} {work.tokens}", "word " * work.tokens
    provider = OpenAI("m", base_url=f"{url}/v1")
    agent = Agent("a", provider=provider, instructions=INSTRUCTIONS, tools=tools, max_turns=1000)
    floor, app, ollama = Floor(url, tools), Thena(agent), Ollama("m", base_url=url)
    responses = OpenAI("m", base_url=f"{url}/v1", api="responses")
    anthropic = Anthropic("claude", base_url=url)
    shares = [range(max(1, work.runs // work.at_once))] * work.at_once

    async def run(**options):
        result = await app.run(prompt, **options)
        assert result.usage.tool_calls == work.turns
        return result.output

    async def start(**options):
        return "".join([text async for text in app.start(prompt, **options).text()])

    async def repeat(once, share):
        for _ in share:
            assert await once() == expected

    def repeat_sync(share):
        for _ in share:
            assert app.run_sync(prompt).output == expected

    async def in_tasks(once):
        await asyncio.gather(*(repeat(once, share) for share in shares))

    async def in_threads():
        loop = asyncio.get_running_loop()
        await asyncio.gather(*(loop.run_in_executor(pool, repeat_sync, share) for share in shares))

    contenders = {
        "floor": partial(in_tasks, partial(floor.run, prompt, False)),
        "run": partial(in_tasks, run),
        "run_sync": in_threads,
        "ollama": partial(in_tasks, partial(run, provider=ollama)),
        "responses": partial(in_tasks, partial(run, provider=responses)),
        "anthropic": partial(in_tasks, partial(run, provider=anthropic)),
        "streaming floor": partial(in_tasks, partial(floor.run, prompt, True)),
        "start": partial(in_tasks, start),
        "responses, start": partial(in_tasks, partial(start, provider=responses)),
        "anthropic, start": partial(in_tasks, partial(start, provider=anthropic)),
    }
    seconds = {name: [] for name in contenders}
    async with app, floor.session:
        with ThreadPoolExecutor(work.at_once) as pool:
            for _ in range(rounds + 1):
                for name, contender in contenders.items():
                    before = time.process_time()
                    await contender()
                    seconds[name].append((time.process_time() - before) / sum(map(len, shares)))
    return {name: each[1:] for name, each in seconds.items()}  # The first round warms up.


def row(name, seconds):
    cells = [name]
    for way, times in seconds.items():
        if way in WAYS:
            ratios = [own / floor for own, floor in zip(times, seconds[WAYS[way]], strict=True)]
            cells.append(f"{statistics.median(ratios):.2f}")
        else:
            cells.append(f"{statistics.median(times) * 1000:.2f} ms")
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a row's name")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending a large body")  # The floor does.
    command = [sys.executable, Path(__file__).with_name("server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        url = f"http://127.0.0.1:{int(server.stdout.readline())}"
        for number, name in enumerate(name for name in WORK if arguments.only in name):
            seconds = asyncio.run(measure(url, WORK[name], arguments.rounds))
            if number == 0:
                print(f"| work | {' | '.join(seconds)} |\n|{' --- |' * (len(seconds) + 1)}")
            print(row(name, seconds), flush=True)


if __name__ == "__main__":
    main()
