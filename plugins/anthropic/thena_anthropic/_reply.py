"""Puts a reply together, from one message or from a stream of events."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from thena_anthropic._schema import Json
from thena_core import FinishReason, Reply, ToolCall, Usage
from thena_http import HttpError, Part, message_of

_FINISH: dict[str, FinishReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "pause_turn": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
# The field of each kind of delta that holds its piece, and the block's field that it is a piece of.
_PIECES = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}
_PLAIN_CALLER = {"type": "direct"}


class Turn(NamedTuple):
    reply: Reply
    parts: list[Part]
    paused: bool


class ReplyReader:
    """`before` is the turn so far, if this answer continues a paused one."""

    def __init__(
        self, on_text: Callable[[str], None] | None, origin: str, before: Turn | None = None
    ) -> None:
        self._on_text, self._origin, self._before = on_text, origin, before
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def feed(self, document: Json) -> None:
        kind = document.get("type")
        if kind == "content_block_delta":
            delta = document["delta"]
            key = document["index"], delta["type"]
            if key[1] == "text_delta":
                piece = delta["text"]
                if self._on_text:
                    self._on_text(piece)
            elif key[1] in _PIECES:
                piece = delta[_PIECES[key[1]][0]]
            else:
                if key[1] == "citations_delta":
                    block = self._blocks[key[0]]
                    block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
                return
            try:
                self._pieces[key].append(piece)
            except KeyError:
                self._pieces[key] = [piece]
        elif kind == "content_block_start":
            self._open(document["index"], document["content_block"])
        elif kind == "message_delta":
            # Its counts are totals, and those that it leaves out stand as they were.
            usage = self._message["usage"] = self._message.get("usage") or {}
            for name, count in (document.get("usage") or {}).items():
                if count is not None:
                    usage[name] = count
            if document["delta"].get("stop_reason"):
                self._message |= document["delta"]
        elif kind == "message_start":
            self._message = document["message"]
        elif kind in ("message", None):
            self._message = document
            for index, block in enumerate(document["content"] or ()):
                self._open(index, block)

    def _open(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        if self._on_text and block["type"] == "text" and block.get("text"):
            self._on_text(block["text"])

    def finish(self, whole: bool) -> Turn | None:
        stop = self._message.get("stop_reason")
        if not stop:
            return None
        if stop not in _FINISH:
            # After schema_enforcement_failed, the service says to discard the reply and its calls.
            retryable = stop == "schema_enforcement_failed"
            raise HttpError(f"ended its answer with {stop}", retryable=retryable, code=stop)
        for (index, kind), pieces in self._pieces.items():
            block, field = self._blocks[index], _PIECES[kind][1]
            start = block.get(field) if field in ("text", "thinking") else None
            if joined := "".join(pieces):
                block[field] = start + joined if start else joined
        parts, usage = list(map(_part, self._blocks.values())), _usage(self._message.get("usage"))
        if self._before:
            parts, usage = self._before.parts + parts, self._before.reply.usage + usage
        if stop == "refusal":
            explanation = (self._message.get("stop_details") or {}).get("explanation")
            said = "".join(value for value, _ in parts if isinstance(value, str))
            parts = [(explanation or said, {})]
        thoughts = [fields["thinking"] for _, fields in parts if fields.get("thinking")]
        message = message_of(parts, self._origin, "\n\n".join(thoughts) or None)
        reason = _FINISH[stop]
        reply = Reply(
            message=message,
            finish_reason="tool_calls" if message.tool_calls and reason == "stop" else reason,
            usage=usage,
            model=self._message.get("model") or "",
        )
        return Turn(reply, parts, stop == "pause_turn" and not message.tool_calls)


def _part(block: Json) -> Part:
    kind = block["type"]
    if kind == "text":
        citations = block.get("citations")
        return block.get("text") or "", {"citations": citations} if citations else {}
    if kind == "tool_use":
        call = ToolCall.parse(id=block.get("id"), name=block["name"], arguments=block.get("input"))
        caller = block.get("caller") or _PLAIN_CALLER
        return call, {} if caller == _PLAIN_CALLER else {"caller": caller}
    if isinstance(block.get("input"), str):  # A streamed call of one of the service's own tools.
        block["input"] = ToolCall.parse(id=None, name=kind, arguments=block["input"]).arguments
    return None, block


def _usage(usage: Any) -> Usage:
    usage = usage or {}
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    # The service counts as input only what came after the last mark. No request has none at all.
    total = (usage.get("input_tokens") or 0) + (read or 0) + (written or 0)
    return Usage(
        chat_calls=1,
        input_tokens=total or None,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=usage.get("output_tokens") if total else None,
    )
