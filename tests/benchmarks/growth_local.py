"""As `growth.py`, for the local provider on a small model, which it downloads (269 MB).

The sizes are far smaller, and the CPU includes the engine's, which is nearly all of it.
"""

import asyncio
import time

import attrs
from growth_jobs import PROSE
from peers.tools import DESCRIPTION

from thena_core import Message, Request, Resources, Sampling, ToolSpec
from thena_local import Local

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = Message(role="user", content="Write a long story about a parcel.")
PAIR = [Message(role=role, content=PROSE) for role in ("user", "assistant")]


def tools(count):
    schema = {"type": "object", "properties": {"key": {"type": "string"}}}
    return [ToolSpec(name=f"look{n}", description=DESCRIPTION, schema=schema) for n in range(count)]


def request(tokens=1, pairs=0, tool_count=0):
    sampling = Sampling(temperature=0, max_tokens=tokens)
    return Request(messages=[*PAIR * pairs, TASK], tools=tools(tool_count), sampling=sampling)


JOBS = {
    "10 tokens": lambda times: request(tokens=10 * times),
    "6 stored messages": lambda times: request(pairs=3 * times),
    "2 tools": lambda times: request(tool_count=2 * times),
}


async def seconds_for(asked):
    """With a model of its own, so that the engine has none of the prompt in its cache."""
    model = Local(MODEL)
    async with Resources() as resources:
        hello = Message(role="user", content="Hello.")
        await model.chat(
            Request(messages=[hello], sampling=request().sampling, resources=resources)
        )
        before = time.process_time()
        reply = await model.chat(attrs.evolve(asked, resources=resources))
        assert reply.usage.output_tokens >= asked.sampling.max_tokens, reply
        return time.process_time() - before


async def main():
    cells = []
    for make in JOBS.values():
        usual, large = [await seconds_for(make(times)) for times in (1, 10)]
        cells.append(f"{large / usual:.1f} of {usual:.1f} s")
    for row in (["set-up", *JOBS], ["---"] * (len(JOBS) + 1), ["local", *cells]):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    asyncio.run(main())
