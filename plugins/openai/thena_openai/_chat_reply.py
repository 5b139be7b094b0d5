"""Puts a reply together, from one completion or from a stream of deltas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from thena_core import FinishReason, Message, Opaque, Reply, ToolCall
from thena_http import HttpError
from thena_openai._shared import Json, usage_of

_FINISH: dict[str | None, FinishReason] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "content_filter",
    "safety": "content_filter",
    "recitation": "content_filter",
}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
_ASIDE = {"refusal", "reasoning_content", "reasoning", "reasoning_details", "extra_content"}


class _Call:
    __slots__ = ("extra", "id", "name", "pieces", "value")

    def __init__(self, call_id: str | None) -> None:
        self.id, self.name = call_id, ""
        self.pieces: list[str] = []
        self.value: object = None
        self.extra: Json | None = None

    def whole(self) -> ToolCall:
        arguments = "".join(self.pieces) if self.value is None else self.value
        return ToolCall.parse(id=self.id, name=self.name, arguments=arguments)


class ChatReader:
    def __init__(self, on_text: Callable[[str], None] | None, origin: str) -> None:
        self._on_text, self._origin = on_text, origin
        self._text: list[str] = []
        self._aside: dict[str, list[Any]] = {}
        self._calls: list[_Call] = []
        self._open: dict[object, _Call] = {}
        self._usage: Json = {}
        self._finish: str | None = None
        self._model = ""
        self._answered = self._has_more = False

    def feed(self, document: Json) -> None:
        self._usage = document.get("usage") or self._usage
        self._model = self._model or document.get("model") or ""
        for choice in document.get("choices") or ():
            if choice.get("index"):  # With `n` above 1 in `extra`, the first is the answer.
                continue
            self._answered = True
            self._finish = choice.get("finish_reason") or self._finish
            delta = choice.get("delta")
            part = delta or choice.get("message") or {}
            if text := part.get("content"):
                if type(text) is not str:
                    text = "".join(each["text"] for each in text if each["type"] == "text")
                self._text.append(text)
                if self._on_text:
                    self._on_text(text)
            for call in part.get("tool_calls") or ():
                self._feed_call(call, streamed=bool(delta))
            if not _ASIDE.isdisjoint(part):
                self._feed_aside(part)

    def _feed_aside(self, part: Json) -> None:
        for name, value in part.items():
            if value and name in _ASIDE:
                self._has_more = True
                self._aside.setdefault(name, []).append(value)

    def _feed_call(self, delta: Json, *, streamed: bool) -> None:
        function = delta.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        call = self._continued(delta, name) if streamed else None
        if call is None:
            self._calls.append(call := _Call(delta.get("id")))
        if streamed:
            self._open[delta.get("index")] = self._open[None] = self._open[call.id] = call
        call.name = call.name or name or ""
        if isinstance(arguments, str):
            call.pieces.append(arguments)
        elif arguments:
            call.value = arguments
        if delta.get("extra_content"):
            call.extra, self._has_more = {"extra_content": delta["extra_content"]}, True

    def _continued(self, delta: Json, name: str | None) -> _Call | None:
        """The call that this delta adds to. Servers omit the index, or give every call index 0."""
        call_id, index = delta.get("id"), delta.get("index")
        call = self._open.get(index)
        if call_id and call and call.id != call_id:
            if not name and call_id not in self._open:
                return call  # Some servers put a new id on every piece.
            call = self._open.get(call_id)
        if call and name and call.name:
            # A name opens a call, unless the server repeats it on every piece.
            opens = str(delta["function"].get("arguments") or "").lstrip().startswith("{")
            if name != call.name or (opens and _is_complete(call)):
                return None
        return call

    def finish(self, whole: bool) -> Reply | None:
        finish = self._finish and self._finish.lower()
        if not (finish or whole) or finish in _BROKEN_OFF:
            return None
        if not self._answered:
            raise HttpError("answered with no choices. Check base_url.", retryable=True)
        calls = tuple([call.whole() for call in self._calls])
        reason = _FINISH.get(finish) or ("tool_calls" if calls else "stop")
        if refusal := self._aside.pop("refusal", None):
            reason, self._text = "refusal", refusal
        reasoning, opaque = self._kept() if self._has_more else (None, None)
        message = Message(
            role="assistant",
            content="".join(self._text),
            tool_calls=calls,
            reasoning=reasoning,
            opaque=opaque,
        )
        usage = usage_of(self._usage, "prompt_tokens", "completion_tokens")
        return Reply(message=message, finish_reason=reason, usage=usage, model=self._model)

    def _kept(self) -> tuple[str | None, Opaque | None]:
        """The reasoning, and what this server wants back with the message."""
        details, extra = (
            self._aside.pop(name, ()) for name in ("reasoning_details", "extra_content")
        )
        fields: Json = {name: "".join(pieces) for name, pieces in self._aside.items()}
        reasoning = next(iter(fields.values()), None)
        if details:
            fields["reasoning_details"] = _joined([piece for some in details for piece in some])
        if extra:
            fields["extra_content"] = extra[-1]
        data: Json = {"message": fields} if fields else {}
        if any(call.extra for call in self._calls):
            data["calls"] = [call.extra or {} for call in self._calls]
        return reasoning, Opaque(provider=self._origin, data=data) if data else None


def _is_complete(call: _Call) -> bool:
    if call.value is not None:
        return True
    last = next((piece for piece in reversed(call.pieces) if piece.strip()), "")
    return last.rstrip().endswith("}") and call.whole().problem is None


def _joined(details: list[Json]) -> list[Json]:
    """OpenRouter streams a reasoning block in pieces, and its signature covers the whole."""
    blocks: list[Json] = []
    texts: list[list[str]] = []
    for piece in details:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            piece.get("type", "")
        )
        last = blocks[-1] if blocks else {}
        same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if not (field and same) or last.get("signature"):
            blocks.append(last := dict(piece))
            texts.append([])
        last |= {key: value for key, value in piece.items() if value}
        if field and piece.get(field):
            texts[-1].append(piece[field])
    for block, pieces in zip(blocks, texts, strict=True):
        if pieces:
            block[block["type"].removeprefix("reasoning.")] = "".join(pieces)
    return blocks
