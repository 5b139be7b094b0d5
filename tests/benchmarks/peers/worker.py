"""One contender on one row, in the contender's own environment.

Each line of input is an order: to repeat a batch of `runs` for at least `seconds` of CPU. Each is
answered by a line with the runs done and the CPU that they took. Wrong work ends the process.
"""

import asyncio
import json
import sys
import time
from collections import Counter
from importlib import import_module

from peers.fence import allow_only
from peers.tools import make_tools
from peers.work import Work


async def serve(connect, url, work):
    calls, words = Counter(), ["word "] * work.tokens
    prompt, answer = work.prompt, "".join(words)

    async def repeat(times):
        for _ in range(times):
            if work.stream:
                deltas = []
                await stream(prompt, deltas.append)
                assert list(filter(None, deltas)) == words, f"wrong deltas, {len(deltas)} of them"
            else:
                output = await run(prompt)
                assert output == answer, f"wrong answer: {output!r}"

    async with connect(url, make_tools(work.tools, work.result, calls), work) as (run, stream):
        while line := await asyncio.to_thread(sys.stdin.readline):
            runs, at_once, seconds = json.loads(line)
            calls.clear()
            done, spent, before = 0, 0, time.process_time()
            while not done or spent < seconds:
                await asyncio.gather(*(repeat(runs // at_once) for _ in range(at_once)))
                done, spent = done + runs, time.process_time() - before
            assert calls == dict.fromkeys(work.calls, done), f"wrong tool executions: {calls}"
            print(json.dumps([done, spent]), flush=True)


if __name__ == "__main__":
    module, port, work = json.loads(sys.argv[1])
    allow_only(("127.0.0.1", port))
    connect = import_module(f"peers.contenders.{module}").connect
    asyncio.run(serve(connect, f"http://127.0.0.1:{port}", Work(*work)))
