"""The stand-in model server, in a process of its own. It prints its port, and ends with its input.

The first message is a plan: "TURNS TOKENS". The server asks for TURNS tool calls, one a turn,
and then answers with TOKENS words.
"""

import asyncio
import sys

import orjson
from aiohttp import web


def next_turn(history):
    """`history` starts at the plan, and has a call and a result for each turn so far."""
    plan = history[0]["content"]
    turns, tokens = map(int, (plan if isinstance(plan, str) else plan[0]["text"]).split())
    done = len(history) // 2
    if done < turns:
        return {"name": f"lookup{done % 8}", "arguments": {"key": f"k{done}", "limit": 3}}, done, []
    return None, done, ["word "] * tokens


async def openai(request):
    body = orjson.loads(await request.read())
    call, turn, words = next_turn(body["messages"][1:])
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
    call, turn, words = next_turn(body["messages"][1:])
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


async def responses(request):
    body = orjson.loads(await request.read())
    call, turn, words = next_turn(body["input"][1:])
    if call:
        call["arguments"] = orjson.dumps(call["arguments"]).decode()
        item = {"type": "function_call", "id": f"fc_{turn}", "call_id": f"c{turn}"} | call
    else:
        content = [{"type": "output_text", "text": "".join(words), "annotations": []}]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    response = head | {"status": "completed", "output": [item], "usage": usage}
    if not body.get("stream"):
        return whole(response)
    delta = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0}
    return await named_events(
        request,
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "item": {"type": item["type"], "id": item["id"]}},
        *(delta | {"content_index": 0, "delta": word, "logprobs": []} for word in words),
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    )


async def anthropic(request):
    body = orjson.loads(await request.read())
    call, turn, words = next_turn(body["messages"])
    if call:
        block = {"type": "tool_use", "id": f"c{turn}", "name": call["name"], "input": {}}
        filled, written = block | {"input": call["arguments"]}, orjson.dumps(call["arguments"])
        deltas = [{"type": "input_json_delta", "partial_json": written.decode()}]
    else:
        block, filled = {"type": "text", "text": ""}, {"type": "text", "text": "".join(words)}
        deltas = [{"type": "text_delta", "text": word} for word in words]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    head["usage"] = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 10}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    if not body.get("stream"):
        return whole(head | ending | {"content": [filled]})
    return await named_events(
        request,
        {"type": "message_start", "message": head},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    )


async def named_events(request, *events):
    lines = [b"event: %b\ndata: %b\n\n" % (e["type"].encode(), orjson.dumps(e)) for e in events]
    return await stream(request, "text/event-stream", lines)


def whole(document):
    return web.Response(body=orjson.dumps(document), content_type="application/json")


async def stream(request, content_type, lines):
    response = web.StreamResponse(headers={"content-type": content_type})
    await response.prepare(request)
    for line in lines:
        await response.write(line)
    return response


async def serve(routes=(), middlewares=()):
    app = web.Application(client_max_size=2**30, middlewares=middlewares)
    app.add_routes(routes)
    app.add_routes([web.post("/v1/chat/completions", openai), web.post("/api/chat", ollama)])
    app.add_routes([web.post("/v1/responses", responses), web.post("/v1/messages", anthropic)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(serve())
