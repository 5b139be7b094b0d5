"""The stand-in server, which also keeps what it is sent and judges it once the timing is over."""

import asyncio
from collections import Counter

import orjson
import server
from aiohttp import web
from peers.tools import DESCRIPTION, INSTRUCTIONS
from peers.work import Work


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def check_request(body, work):
    """Returns the turn that the request belongs to."""
    assert bool(body.get("stream")) == work.stream, "streaming is not as the row has it"
    offered = {tool["function"]["name"]: tool["function"] for tool in body["tools"]}
    assert sorted(offered) == [f"lookup{n}" for n in range(work.tools)], f"offered {list(offered)}"
    for tool in offered.values():
        assert tool["description"] == DESCRIPTION, "a tool's description is missing"
        assert set(tool["parameters"]["properties"]) == {"key", "limit"}, "wrong parameters"
    system, user, *rest = body["messages"]
    assert INSTRUCTIONS in text_of(system), "the instructions are missing"
    assert text_of(user) == work.prompt, "the prompt is missing"
    for turn, (reply, result) in enumerate(zip(rest[::2], rest[1::2], strict=True)):
        [call] = reply["tool_calls"]
        arguments = orjson.loads(call["function"]["arguments"])
        made = call["function"]["name"], arguments["key"], arguments["limit"]
        assert made == work.calls[turn], f"call {turn} is {made}"
        assert call["id"] == result["tool_call_id"], f"result {turn} answers another call"
        assert text_of(result) == work.result, f"result {turn} is not whole"
    return len(rest) // 2


class Referee:
    def __init__(self):
        self.bodies, self.held, self.gate, self.last_turn = [], 0, None, None

    @web.middleware
    async def watch(self, request, handler):
        if request.path.startswith("/v1/"):
            self.bodies.append(body := await request.read())
            if self.gate and len(orjson.loads(body)["messages"]) == 2 + 2 * self.last_turn:
                self.held += 1
                await self.gate.wait()
        return await handler(request)

    async def hold(self, request):
        """From now on, each run's last request waits for `release`."""
        self.gate, self.last_turn = asyncio.Event(), await request.json()
        return server.whole(None)

    async def count_held(self, request):
        return server.whole(self.held)

    async def release(self, request):
        self.gate.set()
        self.gate, self.held = None, 0
        return server.whole(None)

    async def judge(self, request):
        """What is wrong with the requests since the last judgement, if anything."""
        work, runs = await request.json()
        work, bodies, self.bodies = Work(*work), Counter(self.bodies), []
        turns = Counter()
        try:
            for body, times in bodies.items():
                turns[check_request(orjson.loads(body), work)] += times
            assert turns == dict.fromkeys(range(work.turns + 1), runs), f"requests by turn: {turns}"
        except (AssertionError, LookupError, ValueError) as error:
            return server.whole(repr(error))
        return server.whole(None)


if __name__ == "__main__":
    referee = Referee()
    orders = [referee.hold, referee.count_held, referee.release, referee.judge]
    routes = [web.post(f"/{order.__name__}", order) for order in orders]
    asyncio.run(server.serve(routes, [referee.watch]))
