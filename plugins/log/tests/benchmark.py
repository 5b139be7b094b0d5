"""The CPU that each mode adds to a run of two model calls and one tool call: eight events."""

import asyncio
import os
import time

import structlog

from thena_core import Agent, Price, Thena, Usage
from thena_core.testing import ScriptedProvider, tool_call
from thena_log import Log

RUNS, ROUNDS = 200, 9


async def add(a: int, b: int) -> int:
    return a + b


async def microseconds_a_run(log):
    model = ScriptedProvider(
        *[tool_call("add", a=1, b=2), "Three."] * (RUNS + 1),
        usage=Usage(input_tokens=800, output_tokens=40),
        price=Price(input=1, output=5),
    )
    async with Thena(Agent("adder", provider=model, tools=[add]), log=log) as app:
        await app.run("1 + 2?")
        started = time.process_time()
        for _ in range(RUNS):
            await app.run("1 + 2?")
        return (time.process_time() - started) / RUNS * 1e6


async def main(nowhere):
    host = structlog.wrap_logger(
        structlog.WriteLogger(nowhere), processors=[structlog.processors.JSONRenderer()]
    )
    modes = {
        "off": False,
        "function": Log(function=lambda event: None),
        "tree": Log(stream=nowhere),
        "verbose": Log(stream=nowhere, content=True),
        "json": Log(stream=nowhere, format="json"),
        "logger": Log(logger=host.bind()),
    }
    rounds = [[await microseconds_a_run(log) for log in modes.values()] for _ in range(ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    for mode, cost in zip(modes, best, strict=True):
        print(f"{mode:9}{cost:6.0f} µs a run, {cost - best[0]:+5.0f}")


if __name__ == "__main__":
    with open(os.devnull, "w", encoding="utf-8") as nowhere:
        asyncio.run(main(nowhere))
