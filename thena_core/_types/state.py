"""What the model reads, and what carries a conversation from one run to the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import attrs

from thena_core._convert.values import convert, from_json, to_json
from thena_core._errors import ConversionError
from thena_core._types.messages import Message

FORMAT_VERSION = 1


@attrs.define
class State:
    """`history` is the conversation. `tasks` and `memory` are listed in the system message.

    `extras` is where plugins keep JSON values with a conversation. No model reads it. Copies
    share its values, so replace a value and do not change it in place.
    """

    history: list[Message] = attrs.field(factory=list)
    tasks: list[str] = attrs.field(factory=list)
    memory: list[str] = attrs.field(factory=list)
    extras: dict[str, Any] = attrs.field(factory=dict)

    def copy(self) -> State:
        return State(list(self.history), list(self.tasks), list(self.memory), dict(self.extras))

    def to_json(self) -> str:
        fields = attrs.asdict(self, recurse=False)
        if not self.extras:
            del fields["extras"]
        return to_json({"version": FORMAT_VERSION, **fields})

    @classmethod
    def from_json(cls, text: str | bytes) -> State:
        stored = from_json(text, dict[str, Any])
        version = stored.pop("version", None)
        if version != FORMAT_VERSION:
            raise ConversionError(
                f"This state has format version {version!r}, and this Thena reads version "
                f"{FORMAT_VERSION}. Pass what State.to_json() wrote, or upgrade thena-core."
            )
        return convert(stored, cls, "state")


def own_copy(given: State | Mapping[str, Any] | None) -> State:
    """A checked state for one run to change. The caller's stays as it is."""
    if given is None:
        return State()
    if isinstance(given, State):
        if _all(given.history, Message) and _all(given.tasks, str) and _all(given.memory, str):
            return given.copy()
        given = attrs.asdict(given, recurse=False)
    return convert(given, State, "state")


def _all(items: object, kind: type) -> bool:
    return isinstance(items, list) and all(type(item) is kind for item in items)


def merge(target: list[Any], start: list[Any], end: list[Any]) -> None:
    """Do to `target` what a branch did to turn `start` into `end`."""
    if end[: len(start)] == start:
        target += end[len(start) :]
    elif target == start:
        target[:] = end
    else:
        before, after = Counter(map(id, start)), Counter(map(id, end))
        removed, added = before - after, after - before
        target[:] = [item for item in target if not _take(removed, item)]
        target += [item for item in end if _take(added, item)]


def _take(counts: Counter[int], item: object) -> bool:
    counts[id(item)] -= 1
    return counts[id(item)] >= 0
