"""The floor: an agent loop in bare aiohttp and orjson, with no validation, retry or hook."""

import aiohttp
import orjson
from peers.tools import INSTRUCTIONS, make_tools

__all__ = ["INSTRUCTIONS", "Floor", "make_tools"]

PARAMETERS = {
    "type": "object",
    "properties": {"key": {"type": "string"}, "limit": {"type": "integer", "default": 10}},
    "required": ["key"],
    "additionalProperties": False,
}


class Floor:
    def __init__(self, url, tools):
        self.url = f"{url}/v1/chat/completions"
        self.functions = {tool.__name__: tool for tool in tools}
        self.tools = [
            {
                "type": "function",
                "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS},
            }
            for name, tool in self.functions.items()
        ]
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers={"content-type": "application/json"}
        )

    async def run(self, prompt, stream, on_text=None):
        messages = [
            {"role": "system", "content": INSTRUCTIONS},
            {"role": "user", "content": prompt},
        ]
        while True:
            body = {"model": "m", "messages": messages, "tools": self.tools, "stream": stream}
            async with self.session.post(self.url, data=orjson.dumps(body)) as response:
                if stream:
                    message = await self._streamed(response, on_text)
                else:
                    message = orjson.loads(await response.read())["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            messages.append(message)
            for call in message["tool_calls"]:
                function = call["function"]
                result = await self.functions[function["name"]](
                    **orjson.loads(function["arguments"])
                )
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async def _streamed(self, response, on_text):
        words, calls = [], []
        async for line in response.content:
            if line.startswith(b"data: {"):
                for choice in orjson.loads(line[6:])["choices"]:
                    words.append(choice["delta"].get("content", ""))
                    if on_text:
                        on_text(words[-1])
                    calls += choice["delta"].get("tool_calls", ())
        return {"role": "assistant", "content": "".join(words), "tool_calls": calls}
