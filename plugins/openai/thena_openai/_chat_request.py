"""A request, as Chat Completions wants it."""

from __future__ import annotations

from collections.abc import Sequence

import orjson

from thena_core import Image, Message, Request, ToolSpec
from thena_http import encode_arguments, encode_messages, encode_tools, sendable_name, tidied
from thena_openai._shared import Json, data_url, function_of, json_format


def chat_body(request: Request, model: str, origin: str) -> Json:
    body: Json = {"model": model, "messages": encode_messages(request, origin, _messages)}
    if request.tools:
        body["tools"] = encode_tools(request, _tool)
        if request.tool_choice in ("required", "none"):
            body["tool_choice"] = request.tool_choice
        elif request.tool_choice:
            body["tool_choice"] = {"type": "function", "function": {"name": request.tool_choice}}
    if schema := request.output_schema:
        body["response_format"] = {"type": "json_schema", "json_schema": json_format(schema)}
    if request.on_text:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if chosen := request.sampling.chosen():
        chosen.pop("context_size", None)  # The server fixes it when it loads the model.
        if "repeat_penalty" in chosen:  # llama-server's name, and then vLLM's and OpenRouter's.
            chosen["repetition_penalty"] = chosen["repeat_penalty"]
        body |= chosen
    body.update(request.sampling.extra)
    return body


def _messages(messages: Sequence[Message], origin: str) -> list[Json]:
    written: list[Json] = []
    for message in tidied(messages, images_in_results=False):  # A tool message takes only text.
        if message.role == "tool":
            written.append(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            )
        elif message.role == "user":
            content = list(map(_part, message.content)) if message.images else message.text
            written.append({"role": "user", "content": content})
        else:
            written.append(_own_turn(message, origin))
    return written


def _own_turn(message: Message, origin: str) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": sendable_name(call.name),
                    "arguments": encode_arguments(call).decode(),
                },
            }
            for call in message.tool_calls
        ]
    opaque = message.opaque
    return _with(wire, opaque.data) if opaque and opaque.provider == origin else wire


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _with(wire: Json, kept: Json) -> Json:
    """The message with the reasoning and signatures that this very server gave."""
    wire = {**wire, **kept.get("message", {})}
    if "calls" in kept and "tool_calls" in wire:
        extras = iter(kept["calls"])
        wire["tool_calls"] = [call | next(extras, {}) for call in wire["tool_calls"]]
    return wire


def _tool(tool: ToolSpec) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps({"type": "function", "function": function_of(tool)}))
