"""A provider for Cohere's v2 chat API. It always streams, so there is one format to read."""

from collections import defaultdict
from functools import partial
from typing import Any

import attrs

from thena_core import FinishReason, Message, ProviderError, Reply, Request, ToolCall, Usage
from thena_http import HttpError, HttpProvider, encode_arguments

Json = dict[str, Any]
_RENAMED = {"top_p": "p", "top_k": "k", "stop": "stop_sequences"}
_SAMPLING = {name: name for name in ("temperature", "seed", "max_tokens")} | _RENAMED
_STOPS: dict[str, FinishReason] = {"COMPLETE": "stop", "STOP_SEQUENCE": "stop"}
_ENDINGS: dict[str, FinishReason] = {**_STOPS, "TOOL_CALL": "tool_calls", "MAX_TOKENS": "length"}


@attrs.frozen(eq=False, repr=False)
class Cohere(HttpProvider):
    name = "cohere"
    base_url: str = attrs.field(default="https://api.cohere.com", kw_only=True)

    async def chat(self, request: Request) -> Reply:
        said = [m for m in request.messages if m.content or m.tool_calls or m.role == "tool"]
        body: Json = {"model": self.model, "stream": True, "messages": list(map(_message, said))}
        body |= {_SAMPLING[k]: v for k, v in request.sampling.chosen().items() if k in _SAMPLING}
        # Cohere cannot be told which tool to call, nor take a schema beside tools: offer fewer.
        for tool in request.tools:
            spec = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            if request.tool_choice in (None, "required", tool.name):
                body.setdefault("tools", []).append({"type": "function", "function": spec})
        if request.tool_choice and "tools" in body:
            body["tool_choice"] = "REQUIRED"
        if request.output_schema:
            body["response_format"] = {"type": "json_object", "json_schema": request.output_schema}
        body |= request.sampling.extra
        reader = partial(_Reader, request)
        return await self.client.post(
            "v2/chat", body, request.resources, reader=reader, on_retry=request.on_retry
        )


def _message(message: Message) -> Json:
    if message.images:
        raise ProviderError("This Cohere provider cannot send an image. Send text.")
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if calls := list(map(_call, message.tool_calls)):
        plan = {"tool_plan": message.text} if message.text else {}  # Content is refused here.
        return {"role": "assistant", "tool_calls": calls, **plan}
    return {"role": message.role, "content": message.text}


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": encode_arguments(call).decode()}
    return {"id": call.id, "type": "function", "function": function}


class _Reader:
    def __init__(self, request: Request) -> None:
        self._on_text = request.on_text
        self._pieces: dict[str | int, list[str]] = defaultdict(list)  # By field, or call's index.
        self._calls: dict[int, Json] = {}
        self._end: Json | None = None

    def feed(self, document: Any) -> None:
        kind, delta = document["type"], document.get("delta", {})
        if kind in ("content-start", "content-delta"):
            for field, piece in delta["message"]["content"].items():
                self._pieces[field].append(piece)
                if field == "text" and piece and self._on_text:
                    self._on_text(piece)
        elif kind == "tool-plan-delta":
            self._pieces["thinking"].append(delta["message"]["tool_plan"])
        elif kind in ("tool-call-start", "tool-call-delta"):
            index, call = document["index"], delta["message"]["tool_calls"]
            self._calls.setdefault(index, call)
            self._pieces[index].append(call["function"].get("arguments", ""))
        elif kind == "message-end":
            self._end = delta

    def finish(self, whole: bool) -> Reply | None:
        if self._end is None:
            return None
        if (ending := self._end["finish_reason"]) not in _ENDINGS:
            raise HttpError(f"ended with {ending}: {self._end.get('error')}", retryable=True)
        joined = {field: "".join(pieces) for field, pieces in self._pieces.items()}
        calls = [
            ToolCall.parse(id=call["id"], name=call["function"]["name"], arguments=joined[index])
            for index, call in self._calls.items()
        ]
        text, thinking = joined.get("text", ""), joined.get("thinking")
        message = Message(role="assistant", content=text, tool_calls=calls, reasoning=thinking)
        billed = self._end.get("usage", {}).get("billed_units", {}).get
        usage = Usage(input_tokens=billed("input_tokens"), output_tokens=billed("output_tokens"))
        return Reply(message=message, finish_reason=_ENDINGS[ending], usage=usage)
