"""What observers see of a run: events while it runs, and a tree when it has ended."""

from __future__ import annotations

from typing import Any, Literal

import attrs

from thena_core._types.result import Status
from thena_core._types.usage import Usage

Kind = Literal["workflow", "loop", "parallel", "step", "agent", "chat", "tool"]
Phase = Literal["start", "note", "end", "text", "reset"]


@attrs.frozen(kw_only=True)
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


def event_at(
    run_id: str,
    node: Node,
    phase: Phase,
    time: float,
    notes: dict[str, Any],
    content: Any,
    duration: float | None = None,
    status: Status | None = None,
    usage: Usage | None = None,
) -> Event:
    return Event(
        run_id=run_id,
        node_id=node.id,
        parent_id=node.parent.id if node.parent else None,
        kind=node.kind,
        name=node.name,
        phase=phase,
        time=time,
        duration=duration,
        status=status,
        usage=usage,
        notes=notes,
        content=content,
    )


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


@attrs.frozen(kw_only=True)
class Trace:
    """What `thena_report` gets: the tree, and the events that it was made from."""

    run_id: str
    root: Span
    events: tuple[Event, ...]


def build_trace(log: list[Event]) -> Trace:
    events = tuple(event for event in log if event.phase not in ("text", "reset"))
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
    return Trace(run_id=events[0].run_id, root=span, events=events)
