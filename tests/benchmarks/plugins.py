"""What each plugin adds to a run's client CPU, beside no plugin, in alternating rounds."""

import argparse
import asyncio
import contextlib
import gc
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

import attrs
import server
from compare import WORK
from floor import INSTRUCTIONS, make_tools
from growth_set_ups import approve, embed, mcp_option
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

from thena_core import Agent, Thena
from thena_openai import OpenAI
from thena_qdrant import Qdrant

SIZES = {
    "5 turns": WORK["5 turns, one at a time"]._replace(runs=50),
    "600 turns": WORK["600 turns, 2 KB results"],
}
WAYS = ("run", "start", "run_sync")


def options(work, url, folder, nowhere):
    """The SDK has no exporter. The embedder costs nothing, and other processes are not counted."""
    sdk = {
        "tracer_provider": TracerProvider(),
        "meter_provider": MeterProvider([InMemoryMetricReader()]),
    }
    return {
        "no plugin": {},
        "fallback": {"fallback": OpenAI("spare", base_url=f"{url}/v1")},
        "window, 20,000 tokens": {"window": {"max_tokens": 20_000}},
        "window, never reached": {"window": {"max_tokens": 10**7}},
        "otel, no SDK": {"otel": True},
        "otel": {"otel": sdk},
        "otel, content": {"otel": sdk | {"content": True}},
        "budget": {"budget": {"max_chat_calls": 1000, "max_tokens": 10**7, "max_seconds": 600}},
        "log": {"log": {"stream": nowhere}},
        "report": {"report": {"dir": folder}},
        "approval, every call": {"approval": {"tools": lambda call: True, "ask": approve}},
        "journal, SQLite": {"journal": f"{folder}/journal.db"},
        "mcp, stdio": {"mcp": mcp_option(work.tools, work.result_bytes)},
        "memory, auto_recall": {
            "plugins": [Qdrant(embedder=embed, path=f"{folder}/memory", auto_recall=True)]
        },
    }


async def seconds_for_each_run(app, way, work):
    gc.collect()  # Or one contender pays for the garbage of the one before.
    prompt, before = f"{work.turns} {work.tokens}", time.process_time()
    for _ in range(work.runs):
        if way == "start":
            running = app.start(prompt)
            async for _ in running.text():
                pass
            result = await running
        else:
            result = await app.run(prompt) if way == "run" else app.run_sync(prompt)
        assert (result.output, result.usage.tool_calls) == ("word " * work.tokens, work.turns)
        assert result.state.history[-2].text == "x" * work.result_bytes
    return (time.process_time() - before) / work.runs


async def measure(url, work, contenders, rounds):
    """By plugin, a cell for each way in."""
    tools, model = (
        make_tools(work.tools, "x" * work.result_bytes),
        OpenAI("m", base_url=f"{url}/v1"),
    )
    agent = Agent("a", provider=model, instructions=INSTRUCTIONS, tools=tools, max_turns=1000)
    cells = {name: [] for name in contenders}
    async with contextlib.AsyncExitStack() as stack:
        apps = {}
        for name, given in contenders.items():
            step = attrs.evolve(agent, tools=[]) if "mcp" in given else agent
            apps[name] = await stack.enter_async_context(Thena(step, **given))
        for memory in contenders.get("memory, auto_recall", {}).get("plugins", ()):
            await memory.remember_many([f"Note {number}." for number in range(20)])
        for way in WAYS:
            timed = [
                {name: await seconds_for_each_run(app, way, work) for name, app in apps.items()}
                for _ in range(rounds + 1)
            ][1:]  # The first round warms up.
            for name, own in cells.items():
                if name == "no plugin":
                    own.append(f"{statistics.median(each[name] for each in timed) * 1000:.1f} ms")
                else:
                    ratios = [each[name] / each["no plugin"] for each in timed]
                    own.append(f"{statistics.median(ratios):.2f}")
    return cells


def turn_by_last_result(next_turn, history):
    """The stand-in counts messages, but a window drops some, and memory adds to the plan's."""
    plan = re.search(r"^\d+ \d+$", history[0]["content"], re.MULTILINE)[0]
    done = int(history[-1].get("tool_call_id", "c-1")[1:]) + 1
    return next_turn([{"content": plan}, *[None] * 2 * done])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a plugin's name")
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        server.next_turn = partial(turn_by_last_result, server.next_turn)
        asyncio.run(server.serve())
        return
    sizes, pipes = arguments.size or SIZES, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, __file__, "--serve"], **pipes) as stand_in,
        tempfile.TemporaryDirectory() as folder,
        open(os.devnull, "w") as nowhere,
    ):
        url = f"http://127.0.0.1:{int(stand_in.stdout.readline())}"
        tables = []
        for work in (SIZES[size] for size in sizes):
            every = options(work, url, folder, nowhere)
            chosen = {n: each for n, each in every.items() if arguments.only in n or not each}
            tables.append(asyncio.run(measure(url, work, chosen, arguments.rounds)))
    columns = ["plugin", *(f"{size}, {way}" for size in sizes for way in WAYS)]
    rows = [[name, *(cell for table in tables for cell in table[name])] for name in chosen]
    for row in (columns, ["---"] * len(columns), *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
