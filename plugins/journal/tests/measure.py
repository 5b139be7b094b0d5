"""The journal's cost for each step, beside LangGraph's SQLite checkpointer.

    python plugins/journal/tests/measure.py PYTHON_WITH_LANGGRAPH [FOLDER_ON_A_DISK]

A cost is the time with the recorder minus the time without. Each side has a process of its own,
and they take turns. Both wait for each step's commit, with WAL and `synchronous=FULL`.
"""

import asyncio
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Annotated, TypedDict

STEPS, ROUNDS, TEXT = 20, 9, "A line of text, as a step or a tool might give it. " * 4
CASES = [(kind, at_once) for kind in ("function step", "tool turn") for at_once in (1, 20)]


async def look_up(page: int) -> str:
    """Read a page."""
    return TEXT


@contextlib.asynccontextmanager
async def thena(kind, path):
    from thena_core import Agent, Message, Reply, Thena, ToolCall, Workflow

    class Model:
        name = model = "scripted"

        async def chat(self, request):
            turn = len(request.messages) // 2
            calls = [ToolCall(id=f"c{turn}", name="look_up", arguments={"page": turn})]
            said = {"tool_calls": calls} if turn < STEPS else {"content": "Done."}
            return Reply(message=Message(role="assistant", **said))

    async def step(ctx):
        ctx.shared["count"] += 1
        return TEXT

    flow = Workflow("flow", *[step] * STEPS, shared=lambda: {"count": 0})
    root = flow if kind == "function step" else Agent("agent", provider=Model(), tools=[look_up])
    async with Thena(root, **({"journal": path} if path else {})) as app:

        async def run():
            history = (await app.run("Go.")).state.history
            assert len(history) == (STEPS + 1 if root is flow else 2 * STEPS + 2)

        yield run


@contextlib.asynccontextmanager
async def langgraph(kind, path):
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import START, StateGraph, add_messages
    from langgraph.prebuilt import ToolNode, tools_condition

    class Counted(TypedDict):
        count: int
        output: str

    class Talk(TypedDict):
        messages: Annotated[list, add_messages]

    async def step(state):
        return {"count": state["count"] + 1, "output": TEXT}

    async def model(state):
        turn = len(state["messages"]) // 2
        calls = [{"id": f"c{turn}", "name": "look_up", "args": {"page": turn}}]
        return {
            "messages": [AIMessage("", tool_calls=calls) if turn < STEPS else AIMessage("Done.")]
        }

    if kind == "function step":
        graph, given = StateGraph(Counted), {"count": 0}
        graph.add_sequence([(f"step{n}", step) for n in range(STEPS)]).add_edge(START, "step0")
    else:
        graph, given = StateGraph(Talk), {"messages": [("user", "Go.")]}
        graph.add_node("model", model).add_node("tools", ToolNode([look_up]))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
    async with contextlib.AsyncExitStack() as stack:
        saver = path and await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path))
        if saver:
            await saver.conn.execute("PRAGMA synchronous=FULL")  # It sets WAL itself.
        app, options = graph.compile(saver or None), {"durability": "sync"} if saver else {}

        async def run():
            config = {"configurable": {"thread_id": os.urandom(8).hex()}, "recursion_limit": 999}
            state = await app.ainvoke(given, config, **options)
            assert state.get("count") == STEPS or len(state["messages"]) == 2 * STEPS + 2

        yield run


async def microseconds(side, kind, at_once, path):
    """Wall and CPU time for each step."""
    async with side(kind, path) as run:
        await run()
        batches = 5 if at_once == 1 else 1
        began = time.perf_counter(), time.process_time()
        for _ in range(batches):
            await asyncio.gather(*[run() for _ in range(at_once)])
        taken = time.perf_counter() - began[0], time.process_time() - began[1]
    return [1e6 * each / (STEPS * at_once * batches) for each in taken]


def serve(side):
    for line in sys.stdin:
        *case, path = json.loads(line)
        recorded, bare = [asyncio.run(microseconds(side, *case, each)) for each in (path, None)]
        print(json.dumps([a - b for a, b in zip(recorded, bare, strict=True)]), flush=True)


def compare(other_python, folder=None):
    quiet = {**os.environ, "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": quiet}
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        subprocess.Popen([sys.executable, __file__, "--thena"], **pipes) as ours,
        subprocess.Popen([other_python, __file__, "--langgraph"], **pipes) as theirs,
    ):

        def cost(side, case):
            print(json.dumps([*case, f"{scratch}/{side.pid}.db"]), file=side.stdin, flush=True)
            return json.loads(side.stdout.readline())

        for kind, at_once in CASES:
            rounds = [
                [cost(side, (kind, at_once)) for side in (ours, theirs)] for _ in range(ROUNDS)
            ]
            cells = []
            for clock in range(2):
                a, b = [statistics.median(each[n][clock] for each in rounds) for n in range(2)]
                cells.append(f"{a:,.0f} µs | {b:,.0f} µs | {a / b:.2f}")
            print(f"| {kind} | {at_once} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sides = {"--thena": thena, "--langgraph": langgraph}
    serve(sides[sys.argv[1]]) if sys.argv[1] in sides else compare(*sys.argv[1:])
