"""Events as structlog records: for JSON lines, and for the application's own logger."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from thena_core import Event
from thena_log._console import Console
from thena_log._escape import escape

_OUTCOME = ("error", "reason", "model", "finish_reason", "source")


@runtime_checkable
class Logger(Protocol):
    """What all of structlog's loggers have, the lazy one of `get_logger()` too."""

    def bind(self, **new_values: Any) -> Any: ...
    def unbind(self, *keys: str) -> Any: ...


class Records:
    def __init__(self, logger: Logger, *, content: bool) -> None:
        self._logger, self._content = logger, content

    def log(self, event: Event) -> object:
        method = getattr(self._logger, _level(event))
        return method(f"{event.kind}.{event.phase}", **self._fields(event))

    def log_to_host(self, event: Event) -> object:
        """The host's renderer is unknown, and may print a text just as it is."""
        fields = _plain(self._fields(event), escape)
        fields["node_name"] = fields.pop("name")  # `logging` refuses "name" as an extra field.
        return getattr(self._logger, _level(event))(f"{event.kind}.{event.phase}", **fields)

    def _fields(self, event: Event) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "time": event.time,
            "run_id": event.run_id,
            "node_id": event.node_id,
            "parent_id": event.parent_id,
            "kind": event.kind,
            "name": event.name,
            "phase": event.phase,
        }
        if event.phase == "end":
            fields["status"], fields["duration"] = event.status, event.duration
        if usage := event.usage:
            fields["usage"] = {
                "chat_calls": usage.chat_calls,
                "tool_calls": usage.tool_calls,
                "input_tokens": usage.input_tokens,
                "cached_tokens": usage.cached_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
                "output_tokens": usage.output_tokens,
                "cost_usd": usage.cost_usd,
            }
        if event.notes:
            fields["notes"] = event.notes
        if content := event.content:
            fields.update({key: content[key] for key in _OUTCOME if key in content})
            if event.status == "failed" and "result" in content:
                fields["error"] = content["result"]
            if self._content:
                fields["content"] = {k: v for k, v in content.items() if k not in _OUTCOME}
        return fields


def _level(event: Event) -> str:
    if event.status == "failed":
        # A model reads a tool's error result and carries on.
        return "warning" if event.kind == "tool" else "error"
    return "warning" if event.status in ("stopped", "cancelled") else "info"


def json_logger(console: Console) -> Logger:
    """A logger that is complete in itself, so that structlog's configuration plays no part."""
    # With rich installed, importing structlog takes longer than importing the kernel.
    import structlog

    encode = json.JSONEncoder(allow_nan=False, separators=(",", ":"), check_circular=False).encode

    def render(_logger: object, level: str, fields: Any) -> str:
        record = {"event": fields.pop("event"), "level": level, **fields}
        try:
            line = encode(record)
            if "\\ud" not in line:
                return line
        except ValueError:
            pass
        # Strict parsers refuse NaN, and half of a surrogate pair even when it is escaped.
        return encode(_plain(record, lambda text: text.encode(errors="backslashreplace").decode()))

    return structlog.BoundLogger(console, [render], {})


def _plain(value: Any, text: Callable[[str], str]) -> Any:
    """A copy with `text` applied to each string, and NaN and the infinities as strings."""
    if isinstance(value, str):
        return text(value)
    if isinstance(value, dict):
        return {text(key): _plain(each, text) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, text) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
