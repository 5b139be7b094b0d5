"""Puts a reply together, from one response or from a stream of its events."""

from __future__ import annotations

from collections.abc import Callable

from thena_core import FinishReason, Reply, ToolCall
from thena_http import HttpError, Part, inner_error, message_of
from thena_openai._shared import Json, usage_of

_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_GOES_BACK = ("phase", "namespace", "caller")


class ResponseReader:
    """`cap` is the request's `max_output_tokens`."""

    def __init__(self, on_text: Callable[[str], None] | None, origin: str, cap: int | None) -> None:
        self._on_text, self._origin, self._cap = on_text, origin, cap
        self._response: Json | None = None
        self._done: list[Json] = []
        self._heard: list[str] = []
        self._in_commentary = False

    def feed(self, document: Json) -> None:
        kind = document.get("type")
        if kind == "response.output_text.delta":
            if not self._in_commentary:  # Only the whole reply shows whether that is its text.
                self._heard.append(text := document["delta"])
                if self._on_text:
                    self._on_text(text)
        elif kind == "response.output_item.added":
            self._in_commentary = document["item"].get("phase") == "commentary"
        elif kind == "response.output_item.done":
            self._done.append(document["item"])
        elif kind in _ENDS:
            self._response = {"status": kind.removeprefix("response.")} | document["response"]
        elif kind == "error":
            raise inner_error(document)
        elif kind is None:
            self._response = document | {"output": document["output"]}

    def finish(self, whole: bool) -> Reply | None:
        response = self._response
        if response is None:
            return None
        status = response.get("status") or "completed"
        if response.get("error") or status == "failed":
            raise inner_error({"error": response.get("error") or "no cause given"})
        if status not in ("completed", "incomplete"):
            raise HttpError(f"gave a response that is {status}, with no answer")
        items = response.get("output") or self._done
        parts, thoughts, refusal = _read(items)
        if self._heard and not any(isinstance(value, str) and value for value, _ in parts):
            parts.insert(0, ("".join(self._heard), {}))  # Ollama forgets text before a call.
        message = message_of([(refusal, {})] if refusal else parts, self._origin, thoughts)
        usage = usage_of(response.get("usage") or {}, "input_tokens", "output_tokens")
        reason: FinishReason = "tool_calls" if message.tool_calls else "stop"
        if refusal:
            reason = "refusal"
        elif status == "incomplete":
            cause = (response.get("incomplete_details") or {}).get("reason")
            reason = "content_filter" if cause == "content_filter" else "length"
        elif self._cap and (usage.output_tokens or 0) >= self._cap:
            reason = "length"  # Ollama and llama-server call a cut response completed.
        model = response.get("model") or ""
        return Reply(message=message, finish_reason=reason, usage=usage, model=model)


def _read(items: list[Json]) -> tuple[list[Part], str | None, str]:
    """The parts of the message, its reasoning, and the refusal if there is one."""
    parts: list[Part] = []
    thoughts: list[str] = []
    refusal, reasoned = "", False
    for item in items:
        kind = item["type"]
        fields = {name: item[name] for name in _GOES_BACK if item.get(name)}
        if reasoned and item.get("id"):  # An id ties an item to its reasoning, and needs that.
            fields["id"] = item["id"]
        if kind == "function_call":
            name, arguments = item["name"], item.get("arguments")
            parts.append(
                (ToolCall.parse(id=item.get("call_id"), name=name, arguments=arguments), fields)
            )
        elif kind == "message":
            content = item.get("content") or ()
            text = "".join([each["text"] for each in content if each["type"] == "output_text"])
            refusal += "".join([each["refusal"] for each in content if each["type"] == "refusal"])
            if item.get("phase") == "commentary" and not any(map(_is_call, items)):
                thoughts.append(text)  # Remarks on the way are no part of the answer.
                parts.append((None, _as_input(item)))
            else:
                parts.append((text, fields))
        elif kind == "reasoning":
            thoughts += [each["text"] for each in item.get("summary") or item.get("content") or ()]
            if item.get("encrypted_content") or item.get("content"):  # Else only an id: not stored.
                reasoned = True
                parts.append((None, _as_input(item)))
        else:
            parts.append((None, _as_input(item)))
    return parts, "\n\n".join(thoughts) or None, refusal


def _is_call(item: Json) -> bool:
    return bool(item["type"] == "function_call")


def _as_input(item: Json) -> Json:
    """A response has nulls that a request may not."""
    return {name: value for name, value in item.items() if value is not None}
