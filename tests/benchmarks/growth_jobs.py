"""The columns of `growth.py`: each kind of work, at any multiple of its usual size."""

import asyncio
from typing import NamedTuple

from floor import INSTRUCTIONS, make_tools

from thena_core import Agent, Message, Reply, State, ToolCall, Usage, hookimpl, loop

USED = Usage(chat_calls=1, input_tokens=100, output_tokens=10)
PROSE = "The parcel left the depot on Monday, and should arrive soon. "


class Job(NamedTuple):
    turns: int = 5
    tools: int = 8
    result: str = "found"
    words: int = 1
    blocking_calls: int = 0
    branches: int = 0
    rounds: int = 0
    stored: int = 0
    plugins: int = 0
    earlier_runs: int = 0

    @property
    def prompt(self):
        """The plan for `server.py`, which takes each stored pair of messages for a turn."""
        return f"{self.turns + self.stored // 2} {self.words}"


JOBS = {
    "60 turns": lambda times: Job(turns=60 * times),
    "80 tools": lambda times: Job(tools=80 * times),
    "100 KB results": lambda times: Job(result=PROSE * 1640 * times),
    "100 branches": lambda times: Job(turns=1, branches=100 * times),
    "30 rounds": lambda times: Job(turns=0, rounds=30 * times),
    "30 rounds in two branches": lambda times: Job(turns=0, rounds=30 * times, branches=2),
    "50 blocking calls": lambda times: Job(turns=1, blocking_calls=50 * times),
    "200 stored messages": lambda times: Job(stored=200 * times),
    "2,000 tokens": lambda times: Job(turns=0, words=2000 * times),
    "5 plugins": lambda times: Job(plugins=5 * times),
    "100 earlier runs": lambda times: Job(turns=1, earlier_runs=100 * times),
}


class Model:
    """Does in this process what the job asks of a model."""

    name = model = "model"

    def __init__(self, job):
        self._job = job

    async def chat(self, request):
        job = self._job
        assert not request.messages[-1].is_error, request.messages[-1].text
        if job.branches:
            await asyncio.sleep(0)  # So that they overlap, as they do with a real model.
        turn = request.memo[self] = request.memo.get(self, 0) + 1
        if turn <= job.turns:
            calls = [ToolCall(name="lookup0", arguments={"key": "k"})] * (job.blocking_calls or 1)
            return Reply(message=Message(role="assistant", tool_calls=calls), usage=USED)
        for _ in range(job.words if request.on_text else 0):
            request.on_text("word ")
        return Reply(message=Message(role="assistant", content="word " * job.words), usage=USED)


class PassingOn:
    @hookimpl
    async def thena_chat(self, request, call_next):
        return await call_next(request)


def lookup0(key: str) -> str:
    return "found"


def agent(job, name):
    return Agent(
        name,
        provider=Model(job),
        instructions=INSTRUCTIONS,
        tools=[lookup0] if job.blocking_calls else make_tools(job.tools, job.result),
        plugins=[PassingOn() for _ in range(job.plugins)],
        max_turns=10**4,
    )


def step_for(job):
    def is_last(ctx):
        return len(ctx.state.history) > 2 * job.rounds

    async def fan_out(ctx):
        prompts = [job.prompt + " " * (n % 2) for n in range(job.branches)]  # Not all alike.
        return (await ctx.map(step, prompts))[-1]

    step = agent(job, "writer")
    if job.rounds:
        step = loop(step, agent(job, "editor"), until=is_last, max_iterations=job.rounds)
    return fan_out if job.branches else step


def state_for(job):
    texts = [f"{n} {PROSE}" if n else job.prompt for n in range(job.stored)]
    roles = ("user", "assistant")
    return State([Message(role=roles[n % 2], content=text) for n, text in enumerate(texts)])
