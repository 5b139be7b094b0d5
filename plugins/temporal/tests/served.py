"""The worker processes' app. It doubles a number twice, and notes each call that it begins."""

import asyncio
import os
from pathlib import Path

from thena_core import Agent, Context, Message, Reply, Thena, ToolCall, tool


def load(reference):
    return {"run": reference}


def note(run, call):
    with open("calls", "a") as calls:
        calls.write(f"{os.getpid()} {run} {call}\n")


@tool(repeatable=True)
async def double(number: int, ctx: Context) -> int:
    note(ctx.run_id, ctx.node.id)
    await asyncio.sleep(0.05)
    return 2 * number


class Model:
    name = model = "doubler"

    def __init__(self, run):
        self._run = run

    async def chat(self, request):
        turn = sum(message.role == "tool" for message in request.messages)
        note(self._run, f"app/chat#{turn + 1}".removesuffix("#1"))
        await asyncio.sleep(0.05)
        while turn == 2 and Path("hold").exists():
            await asyncio.sleep(0.1)
        number = request.messages[-1].text
        call = ToolCall(id=f"call-{turn}", name="double", arguments={"number": int(number)})
        said = {"content": number} if turn == 2 else {"tool_calls": (call,)}
        return Reply(message=Message(role="assistant", **said))


doubler = Agent("app", provider=lambda ctx: Model(ctx.data["run"]), tools=[double])
app = Thena(doubler, journal=os.environ["JOURNAL"])
