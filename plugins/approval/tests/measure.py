"""Prints the CPU time of one turn with one tool call, with and without an approval."""

import asyncio
import time

from thena_approval import Approval
from thena_core import Agent, Thena, hookimpl
from thena_core.testing import ScriptedProvider, tool_call


async def act(text: str) -> str:
    return "Done."


async def other() -> None: ...


async def agree(call):
    return True


class Idle:
    @hookimpl
    def thena_tool_call(self, call, call_next):
        return call_next(call)


CASES = {
    "no approval": None,
    "a tool hook that does nothing": Idle(),
    "not listed": Approval(["other"]),
    "passed by a predicate": Approval(lambda call: False),
    "approved by an async ask": Approval(["act"], agree),
    "approved by a blocking ask": Approval(["act"], lambda call: True),
}


async def run(app):
    return await app.run("Go.")


async def start(app):
    return await app.start("Go.")


async def run_sync(app):
    return app.run_sync("Go.")


async def measure(way, turns, size):
    replies = [tool_call("act", text="x" * size)] * turns
    agent = Agent(
        "agent",
        provider=lambda ctx: ScriptedProvider(*replies, "Done."),
        tools=[act, other],
        max_turns=turns + 1,
    )
    best = dict.fromkeys(CASES, float("inf"))
    for name in [*CASES] * 5:
        async with Thena(agent, plugins=filter(None, [CASES[name]]), redact=False) as app:
            await way(app)
            began, runs = time.process_time(), max(1, 200 // turns)
            for _ in range(runs):
                assert (await way(app)).usage.tool_calls == turns
            best[name] = min(best[name], (time.process_time() - began) / runs / turns)
    print(f"{way.__name__}, {turns} turns, {size} bytes")
    for name, seconds in best.items():
        print(f"  {name}: {seconds * 1e6:.0f} µs, {seconds / best['no approval']:.2f}x")


if __name__ == "__main__":
    for case in [
        (run, 20, 20),
        (start, 20, 20),
        (run_sync, 20, 20),
        (run, 1, 20),
        (run, 1000, 20),
        (run, 20, 10**5),
    ]:
        asyncio.run(measure(*case))
