"""A model on OpenAI's wire that obeys its last message, and records whose key came with it."""

import asyncio
import json
import re
from types import SimpleNamespace

from aiohttp import web

from thena_http.testing import Server, status

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


class Model(Server):
    """It repeats the last message, unless that ends in one of these:

    `call TOOL NUMBER[,NUMBER]`; `stall` and `break`, which say "Half an" and then wait or drop the
    connection once; `refuse`, for a 401 that quotes the key. `call TOOL NUMBER and stall` stalls
    on the tool's result.
    """

    def __init__(self):
        super().__init__(self._take)
        self.calls, self.embedded = [], []
        self.open = self.most_open = self.cut = 0
        self.go_on, self._broke = asyncio.Event(), False
        self.wait_for(1)

    def wait_for(self, count):
        """Answer nobody until that many requests are open at once."""
        self._wanted, self._enough = count, asyncio.Event()

    async def _take(self, request):
        self.answers.append(self._take)
        body, key = await request.json(), request.headers.get("authorization", "")[7:]
        if request.path.endswith("/embeddings"):
            self.embedded.append(SimpleNamespace(key=key, texts=body["input"]))
            # All texts are alike, so that only the scope keeps tenants' notes apart.
            return web.json_response({"data": [{"embedding": [1, 0]} for _ in body["input"]]})
        peer = request.transport.get_extra_info("peername")
        self.calls.append(SimpleNamespace(key=key, peer=peer, **body))
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            if self.open >= self._wanted:
                self._enough.set()
            await self._enough.wait()
            return await self._answer(request, body, key)
        except asyncio.CancelledError:
            self.cut += 1
            raise
        finally:
            self.open -= 1

    async def _answer(self, request, body, key):
        last = body["messages"][-1]
        asked = next(each for each in reversed(body["messages"]) if each["role"] == "user")
        order = asked["content"].rpartition("\n")[2]
        if order == "refuse":
            return status(401, {"error": {"message": f"Incorrect key {key}, or {key[:9]}***"}})
        call = last is asked and re.search(r"call (\w+) (\S+)", order)
        halts = not call and (order.endswith("stall") or (order == "break" and not self._broke))
        if not body.get("stream"):
            if halts:
                await self.go_on.wait()
            message = {"content": f"Heard: {last['content']}"}
            return web.json_response({"choices": [{"message": message}], "usage": USAGE})

        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)

        async def send(delta, finish=None, **more):
            document = {"choices": [{"delta": delta, "finish_reason": finish}], **more}
            await response.write(f"data: {json.dumps(document)}\n\n".encode())

        if halts:
            await send({"content": "Half an"})
            await self.go_on.wait()
            if order == "break":
                self._broke = True
                request.transport.abort()
                return response
        if call:
            for index, number in enumerate(call[2].split(",")):
                function = {"name": call[1], "arguments": json.dumps({"number": number})}
                await send(
                    {"tool_calls": [{"index": index, "id": f"c{index}", "function": function}]}
                )
        else:
            for piece in re.findall(r".{1,8}", f"Heard: {last['content']}", re.S):
                await send({"content": piece})
        await send({}, "stop", usage=USAGE)
        await response.write(b"data: [DONE]\n\n")
        return response
