"""One run as a graph of bounded size: the oldest parts make room for the newest."""

from __future__ import annotations

from collections import OrderedDict, deque
from operator import attrgetter
from typing import Any

import attrs

from thena_core import Event, Usage
from thena_live._text import fitted, weigh
from thena_report.shared import fold, new_node

MAX_NODES = 5_000
MAX_WEIGHT = 10_000_000
MAX_NOTES = 100

_AMOUNTS = [field.name for field in attrs.fields(Usage)]
_amounts_of = attrgetter(*_AMOUNTS)
_NOTHING = (0,) * len(_AMOUNTS)


@attrs.define(eq=False)
class Node:
    shown: dict[str, Any]
    parent: Node | None
    version: int = 0
    weight: int = 0
    # The rest is about its children.
    spent: tuple[Any, ...] = _NOTHING  # By those that have ended.
    running: int = 0
    stage: int = 0
    last_kind: str = ""
    round: object = None

    def place(self, kind: str) -> dict[str, Any]:
        """Where a new child goes. Children of one stage stand side by side."""
        # Quick tools of one reply, like quick branches, need not overlap in time.
        together = self.shown["kind"] == "parallel" or kind == self.last_kind == "tool"
        self.stage += not (together or self.running)
        self.running += 1
        self.last_kind = kind
        return {"above": self.shown["number"], "stage": self.stage, "round": self.round}

    def snapshot(self) -> dict[str, Any]:
        """A copy that later events do not change."""
        shown = self.shown
        return shown | {key: shown[key].copy() for key in ("content", "notes", "prompts")}


class Graph:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.nodes: dict[int, Node] = {}
        self.version = self.started = 0
        self.ended = False
        self._open: dict[str, Node] = {}
        self._closed: deque[Node] = deque()  # A parent comes after its children.
        self._with_text: OrderedDict[Node, None] = OrderedDict()
        self._weight = 0

    def expects(self, event: Event) -> bool:
        known = event.parent_id if event.phase == "start" else event.node_id
        return event.run_id == self.run_id and known in self._open

    def usage(self) -> dict[str, Any]:
        """The kernel's own total once the run has ended. Before, that of what has ended in it."""
        if self.ended:
            return dict(self.nodes[1].shown["usage"])
        spent = _sum(_NOTHING, *[node.spent for node in self._open.values()])
        return dict(zip(_AMOUNTS, spent, strict=True))

    def add(self, event: Event) -> None:
        self.version += 1
        node = self._start(event) if event.phase == "start" else self._open.get(event.node_id)
        if event.phase == "end" and (parent := self._open.get(event.parent_id or "")):
            parent.spent = _sum(parent.spent, _spent_by(event))  # Also if the node was not kept.
        if node is None:
            return
        node.version = self.version
        self._record(node, event)
        if event.phase == "end":
            self._end(node)
        elif event.kind == "loop" and event.notes.keys() & {"round", "ended"}:
            node.round = event.notes.get("round")

    def _start(self, event: Event) -> Node | None:
        self.started += 1
        parent = self._open.get(event.parent_id or "")
        if self.nodes and parent is None:
            return None
        if len(self.nodes) >= MAX_NODES:
            if not self._closed:
                return None
            oldest = self._closed.popleft()
            self._drop_text(oldest)
            del self.nodes[oldest.shown["number"]]
        shown = new_node(event)
        shown.update(number=self.started, status="running", prompts=[])
        if parent:
            shown.update(parent.place(event.kind))
        node = self.nodes[self.started] = self._open[event.node_id] = Node(shown, parent)
        return node

    def _end(self, node: Node) -> None:
        del self._open[node.shown["id"]]
        if node.parent:
            node.parent.running -= 1
            self._closed.append(node)
            return
        self.ended = True
        for stray in self._open.values():  # Tasks that nobody awaited.
            stray.shown["status"], stray.version = "cancelled", self.version

    def _record(self, node: Node, event: Event) -> None:
        event, weight = fitted(event)
        shown = node.shown
        fold(event, shown, shown["prompts"])
        if len(shown["notes"]) > MAX_NOTES:
            weight -= weigh(shown["notes"].pop(0)["values"])
            shown["trimmed"] = True
        node.weight += weight
        self._weight += weight
        self._with_text[node] = None
        self._with_text.move_to_end(node)
        while self._weight > MAX_WEIGHT:
            self._drop_text(next(iter(self._with_text)))

    def _drop_text(self, node: Node) -> None:
        self._with_text.pop(node, None)
        self._weight -= node.weight
        node.weight, node.version = 0, self.version
        node.shown.update(content={}, notes=[], prompts=[], trimmed=True)


def _spent_by(event: Event) -> tuple[Any, ...]:
    usage = event.usage
    assert usage is not None
    if event.kind == "chat" and event.status != "done":  # As in the kernel: a call, and no tokens.
        return (usage.chat_calls, *_NOTHING[1:])
    amounts: tuple[Any, ...] = _amounts_of(usage)
    return amounts


def _sum(*rows: tuple[Any, ...]) -> tuple[Any, ...]:
    """Like adding `Usage`s, at a fraction of the cost."""
    return tuple([None if None in column else sum(column) for column in zip(*rows, strict=True)])
