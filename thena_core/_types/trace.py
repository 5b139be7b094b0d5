"""What observers see of a run: events while it runs, and a tree when it has ended."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal

import attrs

from thena_core._types.messages import copy_with
from thena_core._types.result import Status
from thena_core._types.usage import Usage

Kind = Literal["workflow", "loop", "parallel", "step", "agent", "chat", "tool"]
Phase = Literal["start", "note", "end", "text", "reset"]


@attrs.frozen(kw_only=True, slots=False)
class Node:
    """A place in the tree. `id` is its path, the same on every run that gets the same replies."""

    id: str
    kind: Kind
    name: str
    parent: Node | None = attrs.field(repr=False)


@attrs.frozen(kw_only=True, slots=False)
class Event:
    """One thing that happened at a node. `time` is Unix time, and `duration` is in seconds.

    `content` is the delta for a `"text"` event. Otherwise it and `notes` are masked, and are
    empty when nothing can mask them.
    """

    run_id: str
    node_id: str
    parent_id: str | None
    kind: Kind
    name: str
    phase: Phase
    time: float
    duration: float | None = None
    status: Status | None = None
    usage: Usage | None = None
    notes: dict[str, Any] = attrs.field(factory=dict)
    content: Any = None


def event_at(run_id: str, node: Node, phase: Phase, time: float, fields: dict[str, Any]) -> Event:
    """`fields` has `notes`, and those of the other fields that are not `None`."""
    place = {
        "run_id": run_id,
        "node_id": node.id,
        "parent_id": node.parent and node.parent.id,
        "kind": node.kind,
        "name": node.name,
        "phase": phase,
        "time": time,
        **fields,
    }
    return copy_with(_EMPTY, place)


_EMPTY = Event(run_id="", node_id="", parent_id=None, kind="step", name="", phase="note", time=0)


@attrs.frozen(kw_only=True)
class Span:
    """A finished node, with the notes and the content of all its events put together."""

    id: str
    kind: Kind
    name: str
    time: float
    duration: float | None
    status: Status
    usage: Usage | None
    notes: dict[str, Any]
    content: dict[str, Any]
    children: tuple[Span, ...]


@attrs.frozen(kw_only=True, slots=False)
class Trace:
    """What `thena_report` gets: a finished run's events, and the tree that they make."""

    run_id: str
    events: tuple[Event, ...]

    @cached_property
    def root(self) -> Span:
        return _tree(self.events)


def _tree(events: tuple[Event, ...]) -> Span:
    by_node: dict[str, list[Event]] = {}
    for event in events:
        by_node.setdefault(event.node_id, []).append(event)
    children: dict[str | None, list[Span]] = {}
    for own in reversed(by_node.values()):  # Children start after their parent.
        first = own[0]
        # A task that a step started and never awaited can leave a node with no end.
        end = next((event for event in reversed(own) if event.phase == "end"), first)
        span = Span(
            id=first.node_id,
            kind=first.kind,
            name=first.name,
            time=first.time,
            duration=end.duration,
            status=end.status or "cancelled",
            usage=end.usage,
            notes={key: value for event in own for key, value in event.notes.items()},
            content={key: value for event in own for key, value in (event.content or {}).items()},
            children=tuple(reversed(children.pop(first.node_id, []))),
        )
        children.setdefault(first.parent_id, []).append(span)
    return span
