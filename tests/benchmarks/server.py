"""The stand-in model server, in a process of its own. It prints its port, and ends with its input.

The first message is a plan: "TURNS TOKENS". The server asks for TURNS tool calls, one a turn,
and then answers with TOKENS words.
"""

import asyncio
import sys

import orjson
from aiohttp import web


def next_turn(body):
    turns, tokens = map(int, body["messages"][1]["content"].split())
    done = (len(body["messages"]) - 2) // 2
    if done < turns:
        return {"name": f"lookup{done % 8}", "arguments": {"key": f"k{done}", "limit": 3}}, done, []
    return None, done, ["word "] * tokens


async def openai(request):
    body = orjson.loads(await request.read())
    call, turn, words = next_turn(body)
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "m"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    finish, message = (
        "tool_calls" if call else "stop",
        {"role": "assistant", "content": "".join(words)},
    )
    if call:
        call["arguments"] = orjson.dumps(call["arguments"]).decode()
        message["tool_calls"] = [
            {"index": 0, "id": f"c{turn}", "type": "function", "function": call}
        ]
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return whole(head | {"choices": [choice], "usage": usage})
    deltas = [message] if call else [{"content": word} for word in words]
    events = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    events += [
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    lines = [b"data: %b\n\n" % orjson.dumps(head | event) for event in events]
    return await stream(request, "text/event-stream", [*lines, b"data: [DONE]\n\n"])


async def ollama(request):
    body = orjson.loads(await request.read())
    call, turn, words = next_turn(body)
    message = {"role": "assistant", "content": "" if body["stream"] else "".join(words)}
    if call:
        message["tool_calls"] = [{"id": f"c{turn}", "function": call}]
    last = {
        "model": "m",
        "message": message,
        "done": True,
        "prompt_eval_count": 100,
        "eval_count": 10,
    }
    if not body["stream"]:
        return whole(last)
    parts = [
        {"model": "m", "message": {"role": "assistant", "content": w}, "done": False} for w in words
    ]
    return await stream(
        request, "application/x-ndjson", [orjson.dumps(p) + b"\n" for p in [*parts, last]]
    )


def whole(document):
    return web.Response(body=orjson.dumps(document), content_type="application/json")


async def stream(request, content_type, lines):
    response = web.StreamResponse(headers={"content-type": content_type})
    await response.prepare(request)
    for line in lines:
        await response.write(line)
    return response


async def serve():
    app = web.Application(client_max_size=2**30)
    app.add_routes([web.post("/v1/chat/completions", openai), web.post("/api/chat", ollama)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(serve())
