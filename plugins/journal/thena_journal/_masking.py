"""Masks written values so that they can still be read."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from typing import Any

from thena_journal._values.codec import MAPPINGS

Redact = Callable[[str], str]

_HIDDEN = "[hidden]"


def masked(written: Any, redact: Redact, names: tuple[str, ...] = ()) -> Any:
    """Each text is masked alone, and beside the `names` of the fields that it is in."""
    if isinstance(written, list):
        return [masked(each, redact, names) for each in written]
    if not isinstance(written, dict):
        return _scalar(written, redact, names)
    if "$" in written:
        return _tagged(written, redact, names)
    return {
        redact(key): masked(each, redact, (*names, key))
        for key, each in _beside_each_other(written, redact).items()
    }


def masked_change(change: list[list[Any]], redact: Redact) -> list[list[Any]]:
    shown = []
    for verb, address, *values in change:
        names = tuple(key for key in address if isinstance(key, str))
        if verb == "set":  # The number that was there before is of the same field.
            values[1:] = values[1:] if masked(values[0], redact, names) == values[0] else []
        position = [values.pop(0)] if verb == "splice" else []
        shown.append([verb, _address(address, redact), *position, *masked(values, redact, names)])
    return shown


def _address(address: list[Any], redact: Redact) -> list[Any]:
    return [key if isinstance(key, int) else masked(key, redact) for key in address]


def _scalar(value: Any, redact: Redact, names: tuple[str, ...]) -> Any:
    if value is None or isinstance(value, bool):
        return value
    shown = redact(value) if isinstance(value, str) else value
    for name in names:
        [shown] = _through_json({name: shown}, redact, {name: _HIDDEN}).values()
    # A number stays one, so that a replayed tool call still has valid arguments.
    return shown if isinstance(value, str) or not isinstance(shown, str) else 0


def _beside_each_other(fields: dict[str, Any], redact: Redact) -> dict[str, Any]:
    """One text can give another away, as in `{"name": "password", "value": ...}`."""
    texts = {key: each for key, each in fields.items() if isinstance(each, str)}
    if len(texts) < 2:
        return fields
    shown = _through_json(texts, redact, texts).values()
    return fields | dict(zip(texts, shown, strict=True))


def _through_json(fields: dict[str, Any], redact: Redact, otherwise: Any) -> Any:
    try:
        shown = json.loads(redact(json.dumps(fields, ensure_ascii=False)))
    except ValueError:
        return otherwise
    return shown if isinstance(shown, dict) and len(shown) == len(fields) else otherwise


def _tagged(written: dict[str, Any], redact: Redact, names: tuple[str, ...]) -> Any:
    tag, value = written["$"], written.get("value")
    if value is None:
        return written
    if tag == "thena.Opaque":  # Signatures and encrypted reasoning.
        return None
    shown: Any
    if tag == "bytes":
        text = base64.b64decode(value).decode(errors="replace")
        safe = _scalar(text, redact, names)
        shown = value if safe == text else base64.b64encode(safe.encode()).decode()
    elif tag == "known":
        shown = _address(value, redact)
    elif tag in ("new", "copy", "deque", "defaultdict"):
        inner = _address(value[1], redact) if tag == "copy" else masked(value[1], redact, names)
        shown = [value[0], inner]
    elif tag in MAPPINGS:
        shown = [
            [
                masked(key, redact),
                masked(each, redact, (*names, key) if type(key) is str else names),
            ]
            for key, each in value
        ]
    else:
        shown = masked(value, redact, names)
        is_atom = tag == "datetime" or not isinstance(value, dict | list)
        if is_atom and shown != value:  # What is left is no date, UUID or member of an enum.
            return shown[0] if isinstance(shown, list) else shown
    return {"$": tag, "value": shown}
