"""The one gate between content and observers."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from thena_core._convert.values import to_json
from thena_core._errors import ConversionError, log_failure
from thena_core._plugins.dispatch import Hooks
from thena_core._plugins.registry import Implementation
from thena_core._plugins.scopes import PluginSet
from thena_core._types.messages import Image, Message, ToolCall

_MAX_FIXED = 64
# JSON has no NaN or Infinity. As text, they need no care from an observer that writes JSON.
_STRICT = json.JSONDecoder(parse_constant=str)


class Fixed(NamedTuple):
    """Text of the program's own that every run repeats, so its masked form is kept for the app."""

    text: str


class Mask:
    """Gives masked plain data, detached from the objects that the run goes on using.

    A reply, a call and a result each appear in several events, and are masked only once.
    """

    def __init__(self, redactors: list[Implementation], fixed: dict[str, str]) -> None:
        self._redactors, self._fixed = redactors, fixed
        self._texts = {"": ""}
        self._calls: dict[int, tuple[ToolCall, dict[str, Any]]] = {}

    def text(self, text: str) -> str:
        for redactor in self._redactors:
            masked = redactor(text)
            if masked is not None:
                if not isinstance(masked, str):
                    raise TypeError("thena_redact must return text or None")
                text = masked
        return text

    def event(
        self,
        notes: Mapping[str, Any] | None,
        content: Mapping[str, Any] | None,
        plain: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        """The `notes` and `content` of an `Event`."""
        shown = {}
        for name, value in content.items() if content else ():
            shown[name] = self._content(value)
        if plain:
            shown |= plain
        return {"notes": self._notes(notes) if notes else {}, "content": shown or None}

    def _notes(self, notes: Mapping[str, Any]) -> dict[str, Any]:
        shown = {}
        for name, value in notes.items():
            masked = self._data({name: _writable(value)})
            shown[name] = masked.get(name, masked) if isinstance(masked, dict) else masked
        return shown

    def _content(self, value: Any) -> Any:
        if isinstance(value, str):
            if value not in self._texts:
                self._texts[value] = self.text(value)
            return self._texts[value]
        if isinstance(value, Message):
            return self._message(value)
        if isinstance(value, Fixed):
            return self._fixed_text(value.text)
        if isinstance(value, ToolCall):
            return self._call(value)["arguments"]
        if value is None:
            return None
        if isinstance(value, BaseException):
            return self.text(_writable(value))
        if isinstance(value, Image):
            return {"image": value.media_type, "bytes": len(value.data)}
        if isinstance(value, tuple | list) and any(isinstance(p, Message | Image) for p in value):
            return [self._content(part) for part in value]
        return self._data(value)

    def _message(self, message: Message) -> dict[str, Any]:
        shown = {"role": message.role, "content": self._content(message.content)}
        if message.reasoning:
            shown["reasoning"] = self._content(message.reasoning)
        if message.tool_calls:
            shown["tool_calls"] = list(map(self._call, message.tool_calls))
        if message.call_id:
            shown["call_id"] = self._content(message.call_id)
        if message.is_error:
            shown["is_error"] = True
        return shown

    def _fixed_text(self, text: str) -> str:
        masked = self._fixed.get(text)
        if masked is None:
            if len(self._fixed) >= _MAX_FIXED:
                self._fixed.clear()
            masked = self._fixed[text] = self.text(text)
        return masked

    def _call(self, call: ToolCall) -> dict[str, Any]:
        if id(call) not in self._calls:
            shown = {"id": self._content(call.id), "name": self._content(call.name)}
            shown |= {"arguments": self._data(call.arguments), "source": call.source}
            self._calls[id(call)] = call, shown  # Keeping the call keeps its id from reuse.
        return self._calls[id(call)][1]

    def _data(self, value: Any) -> Any:
        """Masked as JSON text, since a password is often known only by its field's name."""
        try:
            written = to_json(value)
        except ConversionError:
            return placeholder(value)
        masked = self.text(written)
        try:
            return _STRICT.decode(masked)
        except ValueError:
            return masked


def mask_for(plugins: PluginSet, hooks: Hooks) -> Mask | None:
    """`None` when nothing can mask."""
    if plugins.raw or hooks.redact:
        return Mask([] if plugins.raw else hooks.redact, hooks.masked)
    return None


def masked(mask: Mask | None, show: Callable[..., Any], *values: Any) -> Any:
    """`show(mask, *values)`, or `None` when nothing can mask."""
    try:
        return mask and show(mask, *values)
    except Exception as error:
        # Only the type: the message or the traceback could quote the secret.
        log_failure(f"Masking failed with {type(error).__name__}, so content is left out")
        return None


def redacted(mask: Mask | None, text: str) -> str:
    shown = masked(mask, Mask.text, text)
    return "[hidden]" if shown is None else str(shown)


def placeholder(value: object) -> str:
    """Stands for an object with no JSON form. Its repr could hold anything."""
    return f"<{type(value).__name__}>"


def _writable(value: Any) -> Any:
    return f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else value
