"""A request, as the Messages API wants it."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from thena_anthropic._cache import LOOSE_MESSAGES, add_cache_marks
from thena_anthropic._schema import Json, input_schema, output_schema
from thena_core import ConfigError, Image, Message, Request, ToolSpec, to_json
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

SAMPLING = ("temperature", "top_p", "top_k")

_DEFAULT_MAX_TOKENS = 20_000
_MAX_UNSTREAMED_TOKENS = 21_333  # More may take ten minutes, and the service then wants a stream.
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_EMPTY = "(empty)"  # Blank text is refused.
_NO_TOOL = {"name": "no_tool", "description": "Not for use.", "input_schema": {"type": "object"}}


class Dialect(NamedTuple):
    """What a provider's settings mean for each of its requests."""

    model: str
    origin: str
    claude: bool
    thinking: Json | None
    cache_mark: Json | None


def messages_body(request: Request, dialect: Dialect) -> Json:
    translate = _for_claude if dialect.claude else _for_other_models
    loose = LOOSE_MESSAGES if dialect.cache_mark else 0
    messages = encode_messages(request, dialect.origin, translate, loose=loose)
    body: Json = {"model": dialect.model, "messages": messages}
    _add_system(body, request)
    _add_tools(body, request, dialect.claude)
    _add_sampling(body, request, request.sampling.extra.get("thinking") or dialect.thinking)
    if dialect.cache_mark:
        add_cache_marks(body, dialect.cache_mark)
    add_extra(body, request.sampling.extra)
    if request.on_text or body["max_tokens"] > _MAX_UNSTREAMED_TOKENS:
        body["stream"] = True
    return body


def _add_system(body: Json, request: Request) -> None:
    leading: list[str] = []
    for message in request.messages:
        if message.role == "system":
            leading.append(message.text)
        elif message.role == "user":
            break
        elif message.tool_calls or message.text.strip():  # The model may not speak first.
            body["messages"].insert(0, {"role": "user", "content": [_block("Begin.")]})
            break
    system = "\n\n".join(leading)
    if schema := request.output_schema:
        if enforced := output_schema(schema):
            body["output_config"] = {"format": {"type": "json_schema", "schema": enforced}}
        # An agent has said so already. The service enforces only a part of JSON Schema.
        if (whole := to_json(schema)) not in system:
            system = f"{system}\n\nAnswer with JSON alone, fitting this schema:\n{whole}".lstrip()
    if system.strip():
        body["system"] = [_block(system)]


def _add_tools(body: Json, request: Request, claude: bool) -> None:
    choice = request.tool_choice
    if not request.tools:
        # A history with calls is refused unless some tool is defined.
        own = "tools" in request.sampling.extra
        if claude and not own and any(message.tool_calls for message in request.messages):
            body["tools"], body["tool_choice"] = [_NO_TOOL], {"type": "none"}
    elif claude or choice != "none":  # Ollama and llama-server ignore "none".
        body["tools"] = encode_tools(request, _tool)
        if choice in ("none", "required"):
            body["tool_choice"] = {"type": "none" if choice == "none" else "any"}
        elif choice:
            body["tool_choice"] = {"type": "tool", "name": choice}


def _add_sampling(body: Json, request: Request, thinking: Json | None) -> None:
    sampling, budget = request.sampling, thinking.get("budget_tokens", 0) if thinking else 0
    cap = _DEFAULT_MAX_TOKENS + budget if sampling.max_tokens is None else sampling.max_tokens
    body["max_tokens"] = cap
    if sampling.stop:
        body["stop_sequences"] = sampling.stop
    if thinking:
        body["thinking"] = thinking
    if not thinking or thinking.get("type") == "disabled":
        for name in SAMPLING:
            if (value := getattr(sampling, name)) is not None:
                body[name] = value
    elif budget:
        if cap <= budget:
            raise ConfigError(f"max_tokens={cap} includes thinking, and must be above {budget}.")
        if request.tools and request.tool_choice != "none":  # A budget rules out a forced call.
            body.pop("tool_choice", None)


def _for_claude(messages: Sequence[Message], origin: str) -> list[Json]:
    return _messages(messages, origin, images_in_results=True)


def _for_other_models(messages: Sequence[Message], origin: str) -> list[Json]:
    return _messages(messages, origin, images_in_results=False)  # llama-server drops those.


def _messages(messages: Sequence[Message], origin: str, *, images_in_results: bool) -> list[Json]:
    """Text after results has a message of its own, or llama-server would move it before them."""
    written: list[Json] = []
    results: list[Json] = []
    messages = without_stale_reasoning(messages, origin)
    for message in tidied(messages, images_in_results=images_in_results):
        if message.role == "tool":
            if not results:
                written.append({"role": "user", "content": results})
            results.append(_result(message))
            continue
        results = []
        if message.role == "assistant":
            written.append(own_turn(message, origin))
        elif message.role == "user" or written:  # Only a leading system message has a field.
            written.append({"role": "user", "content": _blocks(message)})
    return written


def own_turn(message: Message, origin: str) -> Json:
    blocks: list[Json] = []
    for value, fields in parts_of(message, origin):
        if value is None:
            blocks.append(fields)
        elif isinstance(value, str):
            blocks.append({"type": "text", "text": value, **fields})
        else:
            call = {
                "type": "tool_use",
                "id": sendable_id(value.id, _ID),
                "name": sendable_name(value.name),
                "input": orjson.Fragment(encode_arguments(value)),
            }
            blocks.append(call | fields if fields else call)
    return {"role": "assistant", "content": blocks}


def _result(message: Message) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": sendable_id(message.call_id, _ID)}
    content = message.content
    block["content"] = content if isinstance(content, str) and content.strip() else _blocks(message)
    if message.is_error:
        block["is_error"] = True
    return block


def _blocks(message: Message) -> list[Json]:
    parts = message.content if message.images else [message.text]
    blocks = [_block(part) for part in parts if not isinstance(part, str) or part.strip()]
    return blocks or [_block(_EMPTY)]


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = base64.b64encode(part.data).decode()
    source = {"type": "base64", "media_type": part.media_type, "data": data}
    return {"type": "image", "source": source}


def _tool(tool: ToolSpec) -> orjson.Fragment:
    wire: dict[str, Any] = {"name": tool.name, "input_schema": input_schema(tool.schema)}
    if tool.description:
        wire["description"] = tool.description
    return orjson.Fragment(orjson.dumps(wire))
