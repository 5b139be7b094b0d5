"""The benchmark's server, and a model that hands its prompt to a tool and repeats the result.

Under /crowd/N it gives no second reply until N requests wait for theirs.
"""

import asyncio
import functools
import resource
import sys
from pathlib import Path

import orjson
from aiohttp import web

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from server import serve, whole

barrier = functools.cache(asyncio.Barrier)


async def echo(request):
    last = orjson.loads(await request.read())["messages"][-1]
    if last["role"] == "tool":
        if (crowd := int(request.match_info["size"])) > 1:
            await barrier(crowd).wait()
        message = {"content": last["content"]}
    else:
        call = {"name": "shout", "arguments": {"text": last["content"]}}
        message = {"tool_calls": [{"id": "c", "function": call}]}
    return whole({"choices": [{"message": message, "finish_reason": "stop"}]})


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    asyncio.run(serve([web.post("/crowd/{size}/chat/completions", echo)]))
