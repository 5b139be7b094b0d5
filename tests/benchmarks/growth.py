"""CPU for ten times the work, as a multiple of the usual. Above 10 grows faster than its job.

The model is in this process and costs nothing, so that no fixed cost hides Thena's own.
"""

import argparse
import asyncio
import os
import tempfile
import time
from typing import NamedTuple

from floor import make_tools
from opentelemetry.sdk.trace import TracerProvider

from thena_core import Agent, Message, Reply, State, Thena, ToolCall, Usage, hookimpl, loop

USED = Usage(chat_calls=1, input_tokens=100, output_tokens=10)
PROSE = "The parcel left the depot on Monday, and should arrive soon. "


class Model:
    """Calls `calls` tools on each of `turns` turns, and then says `words` words."""

    name = model = "model"

    def __init__(self, turns=0, calls=1, words=1):
        self._turns, self._calls, self._words = turns, calls, words

    async def chat(self, request):
        turn = request.memo[self] = request.memo.get(self, 0) + 1
        if turn <= self._turns:
            calls = [ToolCall(name="lookup0", arguments={"key": "k"})] * self._calls
            return Reply(message=Message(role="assistant", tool_calls=calls), usage=USED)
        for _ in range(self._words if request.on_text else 0):
            request.on_text("word ")
        return Reply(message=Message(role="assistant", content="word " * self._words), usage=USED)


class PassingOn:
    @hookimpl
    async def thena_chat(self, request, call_next):
        return await call_next(request)


class Work(NamedTuple):
    step: object
    state: State | None = None
    plugins: tuple = ()


def agent(*model, tools=8, result="found", name="agent"):
    return Agent(name, provider=Model(*model), tools=make_tools(tools, result), max_turns=10**4)


def branches(count):
    item = agent(1)

    async def fan_out(ctx):
        return (await ctx.map(item, map(str, range(count))))[-1]

    return fan_out


def rounds(count):
    def is_last(ctx):
        return len(ctx.state.history) > 2 * count

    return loop(agent(name="writer"), agent(name="editor"), until=is_last, max_iterations=count)


def blocking(count):
    def lookup0(key: str) -> str:
        return "found"

    return Agent("agent", provider=Model(1, count), tools=[lookup0])


def history(count):
    roles = ["user", "assistant"] * (count // 2)
    return State([Message(role=role, content=f"{n} {PROSE}") for n, role in enumerate(roles)])


WORK = {
    "60 turns": lambda times: Work(agent(60 * times)),
    "80 tools": lambda times: Work(agent(5, tools=80 * times)),
    "100 KB results": lambda times: Work(agent(5, result=PROSE * 1640 * times)),
    "100 branches": lambda times: Work(branches(100 * times)),
    "30 rounds": lambda times: Work(rounds(30 * times)),
    "50 blocking calls": lambda times: Work(blocking(50 * times)),
    "200 stored messages": lambda times: Work(agent(5), history(200 * times)),
    "2,000 tokens": lambda times: Work(agent(0, 1, 2000 * times)),
    "5 plugins": lambda times: Work(agent(5), None, [PassingOn() for _ in range(5 * times)]),
}


def set_ups(folder, nowhere):
    return {
        "run": {},
        "start": {},
        "run_sync": {},
        "budget": {"budget": {"max_tokens": 10**9, "max_seconds": 600}},
        "log": {"log": {"stream": nowhere}},
        "report": {"report": {"dir": folder}},
        "live": {"live": {"port": 0, "announce": False}},
        "otel": {"otel": {"tracer_provider": TracerProvider(), "content": True}},
        "window": {"window": {"max_tokens": 20_000}},
        "fallback": {"fallback": Model()},
        "approval": {"approval": {"tools": lambda call: True, "ask": approve}},
        "journal": {"journal": f"{folder}/journal.db"},
    }


async def approve(question):
    return True


async def least_seconds(way, options, work, rounds):
    times = []
    async with Thena(work.step, plugins=work.plugins, **options) as app:
        for _ in range(rounds + 1):
            before = time.process_time()
            if way == "start":
                running = app.start("go", state=work.state)
                assert [event async for event in running.events()]
                result = await running
            elif way == "run_sync":
                result = app.run_sync("go", state=work.state)
            else:
                result = await app.run("go", state=work.state)
            times.append(time.process_time() - before)
            assert result.output.startswith("word")
    return min(times[1:])  # The first warms up.


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a set-up's name")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"| set-up | {' | '.join(WORK)} |\n|{' --- |' * (len(WORK) + 1)}")
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere:
        for way, options in set_ups(folder, nowhere).items():
            if arguments.only in way:
                cells = []
                for make in WORK.values():
                    usual, large = [
                        await least_seconds(way, options, make(times), arguments.rounds)
                        for times in (1, 10)
                    ]
                    cells.append(f"{large / usual:.1f}")
                print(f"| {way} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
