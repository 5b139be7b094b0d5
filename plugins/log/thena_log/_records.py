"""Events as flat records: for JSON lines, and for the application's own structlog logger."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import orjson

from thena_core import Event, printable
from thena_log._console import Console

_OUTCOME = ("error", "reason", "model", "finish_reason", "source")


@runtime_checkable
class Logger(Protocol):
    """What all of structlog's loggers have, the lazy one of `get_logger()` too."""

    def bind(self, **new_values: Any) -> Any: ...
    def unbind(self, *keys: str) -> Any: ...


def write_line(console: Console, with_content: bool, event: Event) -> None:
    record = _record(event, with_content)
    try:
        line = orjson.dumps(record).decode("ascii")
    except (TypeError, UnicodeDecodeError):  # orjson escapes no letter, and takes no long integer.
        line = json.dumps(_each_text(record, _whole_characters), separators=(",", ":"))
    console.write(line)


def to_logger(logger: Logger, with_content: bool, event: Event) -> object:
    """The host's renderer is unknown, and may print a text just as it is."""
    fields = _each_text(_record(event, with_content), printable)
    fields["node_name"] = fields.pop("name")  # `logging` refuses "name" as an extra field.
    return getattr(logger, fields.pop("level"))(fields.pop("event"), **fields)


def _record(event: Event, with_content: bool) -> dict[str, Any]:
    record: dict[str, Any] = {
        "event": f"{event.kind}.{event.phase}",
        "level": "info" if event.status in (None, "done", "paused") else _level_of_early_end(event),
        "time": event.time,
        "run_id": event.run_id,
        "node_id": event.node_id,
        "parent_id": event.parent_id,
        "kind": event.kind,
        "name": event.name,
        "phase": event.phase,
    }
    if event.phase == "end":
        record["status"], record["duration"] = event.status, event.duration
    if event.usage:
        record["usage"] = vars(event.usage)
    if event.notes:
        record["notes"] = event.notes
    if content := event.content:
        for key in content:
            if key in _OUTCOME:
                record[key] = content[key]
        if event.status == "failed" and "result" in content:
            record["error"] = content["result"]
        if with_content:
            record["content"] = {k: v for k, v in content.items() if k not in _OUTCOME}
    return record


def _level_of_early_end(event: Event) -> str:
    # A model reads a tool's error result and carries on.
    return "error" if event.status == "failed" and event.kind != "tool" else "warning"


def _whole_characters(text: str) -> str:
    """Strict parsers refuse half of a surrogate pair, even when it is escaped."""
    return text.encode(errors="backslashreplace").decode()


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _each_text(each, change) for key, each in value.items()}
    return [_each_text(each, change) for each in value] if isinstance(value, list) else value
