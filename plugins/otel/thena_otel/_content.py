"""Content, masked and in the conventions' form."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from thena_core import Context, Image, Message, Reply, Request, ToolCall, ToolResult, to_json
from thena_otel._attributes import Attributes

# A collector refuses a batch that is too large, and all its spans with it.
_MAX_CHARS = 16_000
_LAST_SYSTEM = "thena_otel.system"


def text(ctx: Context, said: str) -> str:
    # Masked before the cut, which could leave half a secret. OTLP refuses a lone surrogate.
    masked = ctx.redact(said).encode(errors="replace").decode()
    if len(masked) <= _MAX_CHARS:
        return masked
    return f"{masked[:_MAX_CHARS]}… ({len(masked) - _MAX_CHARS} more characters)"


def of_request(ctx: Context, request: Request) -> Attributes:
    """Only what has come since the model last spoke, so that a trace does not grow as a square."""
    messages, attributes = request.messages, {}
    head = int(bool(messages) and messages[0].role == "system")
    if head and request.memo.get(_LAST_SYSTEM) != messages[0]:
        request.memo[_LAST_SYSTEM] = messages[0]
        attributes["gen_ai.system_instructions"] = to_json(_parts(ctx, messages[0].content))
    start = len(messages)
    while start > head and messages[start - 1].role != "assistant":
        start -= 1
    new = to_json([_message(ctx, message) for message in messages[start:]])
    return {**attributes, "gen_ai.input.messages": new, "thena.earlier_messages": start - head}


def of_reply(ctx: Context, reply: Reply) -> Attributes:
    finish = "tool_call" if reply.finish_reason == "tool_calls" else reply.finish_reason
    written = _message(ctx, reply.message) | {"finish_reason": finish}
    return {"gen_ai.output.messages": to_json([written])}


def of_call(ctx: Context, call: ToolCall) -> Attributes:
    # Masked as JSON text, since a password is often known only by its field's name.
    return {"gen_ai.tool.call.arguments": text(ctx, to_json(call.arguments))}


def of_result(ctx: Context, result: ToolResult | Message) -> str:
    return "\n\n".join([part["content"] for part in _parts(ctx, result.content)])


def _message(ctx: Context, message: Message) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    if message.role == "tool":
        call_id, response = text(ctx, message.call_id or ""), of_result(ctx, message)
        parts.append({"type": "tool_call_response", "id": call_id, "response": response})
    else:
        if message.reasoning:
            parts.append({"type": "reasoning", "content": text(ctx, message.reasoning)})
        parts += _parts(ctx, message.content)
        parts += [_call(ctx, call) for call in message.tool_calls]
    return {"role": message.role, "parts": parts}


def _call(ctx: Context, call: ToolCall) -> dict[str, Any]:
    written = text(ctx, to_json(call.arguments))
    try:
        arguments = json.loads(written)
    except ValueError:  # Hidden or cut.
        arguments = written
    named = {"id": text(ctx, call.id), "name": text(ctx, call.name)}
    return {"type": "tool_call", **named, "arguments": arguments}


def _parts(ctx: Context, content: str | Sequence[str | Image]) -> list[dict[str, Any]]:
    pieces = [content] if isinstance(content, str) else content
    return [{"type": "text", "content": _piece(ctx, piece)} for piece in pieces if piece]


def _piece(ctx: Context, piece: str | Image) -> str:
    if isinstance(piece, Image):
        piece = f"[{piece.media_type}, {len(piece.data)} bytes]"
    return text(ctx, piece)
