"""Arguments are checked here, so that every store gets the same plain values."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from thena_core import ConversionError
from thena_memory._store import Id

T = TypeVar("T")

_MAX_DEPTH = 32
_ITEM_KEYS = frozenset({"text", "id", "dataset", "payload"})


class Entry(NamedTuple):
    """A memory before it has a scope and a vector."""

    id: Id
    dataset: str
    text: str
    payload: dict[str, Any]


def checked_entry(text: object, id: object, dataset: object, payload: object) -> Entry:
    if payload is not None and not isinstance(payload, Mapping):
        raise ConversionError(f"payload must be a dict, not a {type(payload).__name__}.")
    text, plain = checked_text(text, "text"), checked_json(payload or {}, "payload")
    if id is None:  # From the content, so that a repeated call makes no duplicate.
        id = hashlib.sha256(json.dumps([text, plain], sort_keys=True).encode()).hexdigest()[:32]
    return Entry(checked_id(id), checked_text(dataset, "dataset"), text, plain)


def checked_item(item: object, dataset: str, position: int) -> Entry:
    fields = item if isinstance(item, Mapping) else {"text": item}
    try:
        if unknown := fields.keys() - _ITEM_KEYS:
            raise ConversionError(
                f"{unknown.pop()!r} is none of text, id, dataset and payload. Put it in payload."
            )
        get = fields.get
        return checked_entry(get("text"), get("id"), get("dataset", dataset), get("payload"))
    except ConversionError as error:
        raise ConversionError(f"Nothing was stored, as item {position} is wrong: {error}") from None


def checked_text(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise ConversionError(f"{name} must be a string, not a {type(text).__name__}.")
    if not text or text.isspace():
        raise ConversionError(f"{name} is empty. Give it some text.")
    return _plain_text(text, name)


def checked_id(id: object) -> Id:
    if isinstance(id, str):
        return str.__str__(id)
    if isinstance(id, int) and not isinstance(id, bool):
        return int(id)
    raise ConversionError(f"An id is a string or an integer, not a {type(id).__name__}.")


def checked_count(count: object, name: str) -> int:
    if not isinstance(count, int) or isinstance(count, bool) or count < 1:
        raise ConversionError(f"{name} must be a whole number of 1 or more, not {count!r}.")
    return count


def check_threshold(score: object, name: str) -> None:
    if score is not None and not (isinstance(score, int | float) and -1 <= score <= 1):
        raise ConversionError(f"{name} is a cosine similarity from -1 to 1, not {score!r}.")


def checked_many(values: Iterable[T], name: str) -> Iterable[T]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise ConversionError(f"{name} must be a list, also for one: write {name}=[...].")
    return values


def checked_json(value: object, name: str, depth: int = 0) -> Any:
    """A copy that comes back from JSON unchanged."""
    if depth > _MAX_DEPTH:
        raise ConversionError(f"{name} is nested over {_MAX_DEPTH} deep, or contains itself.")
    match value:
        case None | bool():
            return value
        case str():
            return _plain_text(value, name)
        case int() if -(2**63) <= value < 2**63:
            return int(value)
        case float() if math.isfinite(value):
            return float(value)
        case int() | float():
            raise ConversionError(f"{name} is not a finite 64-bit number. Give it as a string.")
        case list() | tuple():
            return [checked_json(each, name, depth + 1) for each in value]
        case Mapping() if all(isinstance(key, str) for key in value):
            return {
                _plain_text(key, name): checked_json(each, f"{name}[{key!r}]", depth + 1)
                for key, each in value.items()
            }
        case Mapping():
            raise ConversionError(f"{name} has a key that is not a string. Convert it with str().")
    raise ConversionError(
        f"{name} is a {type(value).__name__}, which JSON lacks. Give a string or a number."
    )


def _plain_text(text: str, name: str) -> str:
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise ConversionError(f"{name} holds a lone surrogate. Decode its source again.") from None
