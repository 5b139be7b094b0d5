"""A request, as Chat Completions wants it."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import Any

import orjson

from thena_core import Image, Message, Request, ToolSpec
from thena_http import encode_arguments, encode_messages, encode_tools

Json = dict[str, Any]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

# What OpenAI's strict mode refuses, rather than ignores.
_NOT_STRICT = {
    "allOf",
    "oneOf",
    "not",
    "if",
    "prefixItems",
    "patternProperties",
    "default",
    "uniqueItems",
    "contentEncoding",
}
_STRICT_FORMATS = {None, "date-time", "time", "date", "duration", "email", "hostname", "uuid"}


def chat_body(request: Request, model: str, origin: str) -> Json:
    body: Json = {"model": model, "messages": encode_messages(request, origin, _messages)}
    if request.tools:
        body["tools"] = encode_tools(request, _tool)
        if request.tool_choice in ("required", "none"):
            body["tool_choice"] = request.tool_choice
        elif request.tool_choice:
            body["tool_choice"] = {"type": "function", "function": {"name": request.tool_choice}}
    if schema := request.output_schema:
        format_ = {"name": "answer", "schema": schema, "strict": _fits_strict_mode(schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": format_}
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
    pictures: list[Json] = []
    for message in messages:
        if message.role == "tool":
            text = message.content
            if not isinstance(text, str):
                pictures += _pictures_of_result(message)
                text = message.text or "The image follows."
            written.append({"role": "tool", "tool_call_id": message.call_id, "content": text})
            continue
        if pictures:
            _add_user(written, pictures)
            pictures = []
        if message.role == "user":
            _add_user(
                written, list(map(_part, message.content)) if message.images else message.text
            )
        elif message.tool_calls or message.text.strip():  # Servers refuse an empty turn.
            written.append(_own_turn(message, origin))
    if pictures:
        _add_user(written, pictures)
    return written


def _add_user(written: list[Json], content: str | list[Json]) -> None:
    """Gemma's and Mistral's chat templates refuse two user messages in a row."""
    if written and written[-1]["role"] == "user":
        before = written.pop()["content"]
        if isinstance(before, str) and isinstance(content, str):
            content = f"{before}\n\n{content}"
        else:
            content = [*_as_parts(before), *_as_parts(content)]
    written.append({"role": "user", "content": content})


def _as_parts(content: str | list[Json]) -> list[Json]:
    return [_part(content)] if isinstance(content, str) else content


def _own_turn(message: Message, origin: str) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": _name(call.name),
                    "arguments": encode_arguments(call).decode(),
                },
            }
            for call in message.tool_calls
        ]
    opaque = message.opaque
    return _with(wire, opaque.data) if opaque and opaque.provider == origin else wire


def _name(written: str) -> str:
    """OpenAI refuses a whole history for one made-up name with other characters."""
    return written if _NAME.fullmatch(written) else "unknown_tool"


def _pictures_of_result(result: Message) -> list[Json]:
    """A tool message takes only text, so its images follow in a user message."""
    label: list[str | Image] = (
        [f"Returned by the tool call {result.call_id}:"] if result.images else []
    )
    return [_part(part) for part in [*label, *result.images]]


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = f"data:{part.media_type};base64,{base64.b64encode(part.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _with(wire: Json, kept: Json) -> Json:
    """The message with the reasoning and signatures that this very server gave."""
    wire = {**wire, **kept.get("message", {})}
    if "calls" in kept and "tool_calls" in wire:
        extras = iter(kept["calls"])
        wire["tool_calls"] = [call | next(extras, {}) for call in wire["tool_calls"]]
    return wire


def _tool(tool: ToolSpec) -> orjson.Fragment:
    parameters = {"type": "object", "properties": {}} | tool.schema
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return orjson.Fragment(orjson.dumps({"type": "function", "function": function}))


def _fits_strict_mode(schema: Any) -> bool:
    """Strict mode guarantees the shape, but takes only closed objects with no optional field."""
    if not isinstance(schema, dict) or not _NOT_STRICT.isdisjoint(schema):
        return False
    if "$ref" in schema:
        return len(schema) == 1
    if schema.keys().isdisjoint(("type", "anyOf")) or schema.get("format") not in _STRICT_FORMATS:
        return False
    properties = schema.get("properties", {})
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(properties)
    ):
        return False
    inner = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    return all(map(_fits_strict_mode, [*inner, schema["items"]] if "items" in schema else inner))
