"""How much memory an event's text holds, and cutting one that holds too much."""

from __future__ import annotations

from typing import Any

import attrs

from thena_core import Event

MAX_EVENT_WEIGHT = 1_000_000

_VALUE_WEIGHT = 50


def weigh(value: object) -> int:
    """About its size in memory: its characters, and a fixed amount for each value in it."""
    characters, found = 0, [value]
    for each in found:
        if isinstance(each, str):
            characters += len(each)
        elif isinstance(each, dict):
            characters += sum(map(len, each))
            found += each.values()
        elif isinstance(each, list):
            found += each
    return characters + _VALUE_WEIGHT * len(found)


def fitted(event: Event) -> tuple[Event, int]:
    """The event within the limit, and its weight."""
    if (weight := _weight_of(event)) <= MAX_EVENT_WEIGHT:
        return event, weight
    notes, content = _fit(event.notes), _fit(event.content or {})
    event = attrs.evolve(event, notes=notes, content=content)
    return event, _weight_of(event)


def _weight_of(event: Event) -> int:
    content = weigh(event.content) if event.content else 0
    return content + weigh(event.notes) if event.notes else content


def _fit(fields: dict[str, Any]) -> dict[str, Any]:
    for characters in (500_000, 50_000, 5_000, 500):
        cut: dict[str, Any] = _cut(fields, characters)
        if weigh(cut) <= MAX_EVENT_WEIGHT:
            return cut
    share = MAX_EVENT_WEIGHT // len(cut)
    too_large = "[The live view dropped this: it has too many parts.]"
    return {name: value if weigh(value) <= share else too_large for name, value in cut.items()}


def _cut(value: Any, characters: int) -> Any:
    if isinstance(value, str) and (rest := len(value) - characters) > 0:
        return f"{value[:characters]}… [The live view dropped {rest:,} more characters.]"
    if isinstance(value, dict):
        return {key: _cut(each, characters) for key, each in value.items()}
    if isinstance(value, list):
        return [_cut(each, characters) for each in value]
    return value
