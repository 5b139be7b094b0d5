"""Requests and replies of `/api/chat`."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from thena_core import (
    FinishReason,
    Message,
    Opaque,
    Reply,
    Request,
    Sampling,
    ToolCall,
    ToolSpec,
    Usage,
)
from thena_http import encode_arguments, encode_messages, encode_tools
from thena_ollama._schema import Json, flattened

_OPTION_NAMES = {"max_tokens": "num_predict", "context_size": "num_ctx"}


def chat_body(request: Request, origin: str) -> Json:
    body: Json = {
        "messages": encode_messages(request, origin, _messages),
        "stream": request.on_text is not None,
        # By default Ollama silently forgets the start of a long prompt, and of a long answer.
        "truncate": False,
        "shift": False,
    }
    if request.tools and request.tool_choice != "none":  # Ollama has no `tool_choice`.
        body["tools"] = encode_tools(request, _tool)
    if request.output_schema:
        body["format"] = request.output_schema
    return body | sampling_fields(request.sampling)


def sampling_fields(sampling: Sampling) -> Json:
    options = {_OPTION_NAMES.get(name, name): value for name, value in sampling.chosen().items()}
    options |= sampling.extra.get("options", {})
    return {**sampling.extra, "options": options} if options else dict(sampling.extra)


def _messages(messages: Sequence[Message], origin: str) -> list[Json]:
    written: list[Json] = []
    names: dict[str | None, str] = {}
    for message in messages:
        wire = _message(message)
        if message.role == "tool":
            wire["tool_name"] = names.get(message.call_id, "")
        elif message.role == "assistant":
            if not (message.tool_calls or wire["content"].strip()):
                continue
            for call in message.tool_calls:
                names[call.id] = call.name
            if message.opaque and message.opaque.provider == origin:
                wire |= message.opaque.data
        written.append(wire)
    return written


def _message(message: Message) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    if images := message.images:
        wire["images"] = [base64.b64encode(image.data).decode() for image in images]
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "function": {
                    "name": call.name,
                    "arguments": orjson.Fragment(encode_arguments(call)),
                },
            }
            for call in message.tool_calls
        ]
    return wire


def _tool(tool: ToolSpec) -> orjson.Fragment:
    parameters = {"type": "object", "properties": {}} | flattened(tool.name, tool.schema)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return orjson.Fragment(orjson.dumps({"type": "function", "function": function}))


class ReplyReader:
    def __init__(self, on_text: Callable[[str], None] | None, origin: str) -> None:
        self._on_text, self._origin = on_text, origin
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[ToolCall] = []
        self._last: Json = {}

    def feed(self, document: Any) -> None:
        self._last = document
        message = document.get("message", {}) if document.get("done") else document["message"]
        if text := message.get("content"):
            self._text.append(text)
            if self._on_text:
                self._on_text(text)
        if thinking := message.get("thinking"):
            self._thinking.append(thinking)
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], call["function"].get("arguments")
            self._calls.append(ToolCall.parse(id=call.get("id"), name=name, arguments=arguments))

    def finish(self, whole: bool) -> Reply | None:
        last, thinking = self._last, "".join(self._thinking) or None
        if not last.get("done"):
            return None
        reason: FinishReason = "tool_calls" if self._calls else "stop"
        return Reply(
            message=Message(
                role="assistant",
                content="".join(self._text),
                tool_calls=self._calls,
                reasoning=thinking,
                opaque=Opaque(provider=self._origin, data={"thinking": thinking})
                if thinking
                else None,
            ),
            finish_reason="length" if last.get("done_reason") == "length" else reason,
            usage=Usage(
                chat_calls=1,
                input_tokens=last.get("prompt_eval_count"),
                output_tokens=last.get("eval_count"),
            ),
            model=last.get("model", ""),
        )
