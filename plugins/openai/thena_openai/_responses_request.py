"""A request, as the Responses API wants it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import orjson

from thena_core import ConfigError, Image, Message, Request, ToolSpec
from thena_http import (
    add_extra,
    encode_arguments,
    encode_messages,
    encode_tools,
    parts_of,
    sendable_id,
    sendable_name,
    tidied,
    without_stale_reasoning,
)
from thena_openai._shared import Json, data_url, function_of, json_format

_ID = re.compile(r".{1,64}")
_SAMPLING = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens"}


def responses_body(request: Request, model: str, origin: str) -> Json:
    body: Json = {
        "model": model,
        "input": encode_messages(request, origin, _items),
        # The server keeps nothing, so the reasoning travels in the history, encrypted.
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.tools:
        body["tools"] = encode_tools(request, _tool)
        if choice := request.tool_choice:
            named = choice not in ("required", "none")
            body["tool_choice"] = {"type": "function", "name": choice} if named else choice
    if schema := request.output_schema:
        body["text"] = {"format": {"type": "json_schema", **json_format(schema)}}
    if request.on_text:
        body["stream"] = True
    if chosen := request.sampling.chosen():
        if chosen.get("stop"):
            raise ConfigError('The Responses API has no stop sequences. Pass api="chat" for those.')
        body |= {field: chosen[name] for name, field in _SAMPLING.items() if name in chosen}
    add_extra(body, request.sampling.extra)
    return body


def _items(messages: Sequence[Message], origin: str) -> list[Json]:
    items: list[Json] = []
    for message in tidied(without_stale_reasoning(messages, origin), images_in_results=True):
        if message.role == "assistant":
            items += _own_turn(message, origin)
            continue
        content = list(map(_part, message.content)) if message.images else message.text
        if message.role == "tool":
            call_id = sendable_id(message.call_id, _ID)
            items.append({"type": "function_call_output", "call_id": call_id, "output": content})
        else:
            items.append({"type": "message", "role": message.role, "content": content})
    return items


def _own_turn(message: Message, origin: str) -> list[Json]:
    items: list[Json] = []
    for value, fields in parts_of(message, origin):
        if value is None:
            items.append(fields)
        elif not isinstance(value, str):
            call = {
                "type": "function_call",
                "call_id": sendable_id(value.id, _ID),
                "name": sendable_name(value.name),
                "arguments": encode_arguments(value).decode(),
            }
            items.append(call | fields if fields else call)
        else:
            item: Json = {"type": "message", "role": "assistant", "content": value, **fields}
            if "id" in fields:  # An id belongs to the longer form of a message.
                item["content"] = [{"type": "output_text", "text": value, "annotations": []}]
                item["status"] = "completed"
            items.append(item)
    while items[-1]["type"] == "reasoning":  # It is refused unless what it led to follows.
        items.pop()
    return items


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}


def _tool(tool: ToolSpec) -> orjson.Fragment:
    # Left out, `strict` is on here, and the model must then fill in every optional argument.
    return orjson.Fragment(orjson.dumps({"type": "function", **function_of(tool), "strict": False}))
