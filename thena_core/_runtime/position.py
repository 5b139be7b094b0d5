"""A place in a run's tree, and the events that come from it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from thena_core._errors import LimitError
from thena_core._plugins.dispatch import Hooks, notify_event
from thena_core._runtime.execution import Execution
from thena_core._runtime.masking import Mask, mask_for, masked, redacted
from thena_core._types.result import Status
from thena_core._types.trace import Event, Kind, Node, Phase, event_at
from thena_core._types.usage import Meter, Usage

MAX_NESTING = 100

_Outcome = tuple[Status, float, Meter]

_CALLS = ("chat", "tool")
_PATH_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", "#": "%23"})


class Position:
    """The observing half of `Context`. While nobody observes, it builds no node and no event."""

    _started = 0.0
    _depth: int

    def __init__(
        self, run: Execution, parent: Position | None, kind: Kind, name: str, hooks: Hooks
    ) -> None:
        self._run = run
        self._parent = parent
        self._kind = kind
        self._name = name
        self._hooks = hooks
        self._node: Node | None = None
        self._children: dict[str, int] | None = None
        if parent is None:
            self._number = self._depth = 1
            self._meters: tuple[Meter, ...] = (run.meter,)
            self._sinks: tuple[Callable[[Event], None], ...] = ()
        else:
            # Counted by name, so that the timing of other children cannot change an id.
            counts = parent._children = parent._children or {}
            segment = "chat" if kind == "chat" else name
            self._number = counts[segment] = counts.get(segment, 0) + 1
            self._meters, self._sinks = parent._meters, parent._sinks
            self._depth = parent._depth + 1
            if self._depth > MAX_NESTING:
                raise LimitError(
                    f"{name!r} is more than {MAX_NESTING} steps deep. Does it recurse?"
                )
        self._mask: Mask | None = (
            parent._mask if parent and parent._hooks is hooks else mask_for(run.plugins, hooks)
        )
        self._watched = bool(run.feed or self._sinks or hooks.event)

    @property
    def node(self) -> Node:
        """Where this is in the run's tree."""
        if self._node is None:
            parent = self._parent.node if self._parent else None
            path = "chat" if self._kind == "chat" else self._name.translate(_PATH_ESCAPES)
            if self._number > 1:
                path += f"#{self._number}"
            path = f"{parent.id}/{path}" if parent else path
            self._node = Node(id=path, kind=self._kind, name=self._name, parent=parent)
        return self._node

    def note(self, **notes: Any) -> None:
        """Tell observers something about this node, now. Notes are masked like all content."""
        if not self._watched or self._run.finished:
            return
        if asyncio._get_running_loop() is self._run.loop:
            self._emit("note", notes=notes)
        else:
            self._run.loop.call_soon_threadsafe(partial(self.note, **notes))

    def redact(self, text: str) -> str:
        """`text` as observers may see it: masked, or `"[hidden]"` when nothing can mask it."""
        return redacted(self._mask, text)

    def charge(self, usage: Usage) -> None:
        """Count usage that the kernel did not see, such as a paid API that a tool called."""
        for meter in self._meters:
            meter.add(usage)

    def _listen(self, sink: Callable[[Event], None]) -> None:
        self._sinks += (sink,)
        self._watched = True

    def _begin(
        self, content: Mapping[str, Any] | None = None, plain: Mapping[str, Any] | None = None
    ) -> None:
        self._started = time.perf_counter()
        self._meters += (Meter(),)
        self._emit("start", content, plain)

    def _end(
        self,
        content: Mapping[str, Any],
        status: Status = "done",
        plain: Mapping[str, Any] | None = None,
    ) -> None:
        outcome = status, time.perf_counter() - self._started, self._meters[-1]
        self._emit("end", content, plain, None, outcome)

    def _end_early(self, interruption: BaseException) -> None:
        ending = self._run.ending_for(interruption)
        self._end(
            {"error": ending.error} if ending.error else {"reason": ending.reason}, ending.status
        )

    def _emit(
        self,
        phase: Phase,
        content: Mapping[str, Any] | None = None,
        plain: Mapping[str, Any] | None = None,
        notes: Mapping[str, Any] | None = None,
        outcome: _Outcome | None = None,
    ) -> None:
        """`plain` is content of the kernel's own making, which needs no masking."""
        run, node = self._run, self._node or self.node
        parts = self._mask, run.id, node, phase, time.time(), content, plain, notes, outcome
        # What a call sent and got cannot change, so it is masked only if a listener reads it.
        if run.feed and not (self._sinks or self._hooks.event or notes) and node.kind in _CALLS:
            run.feed.publish(node, phase, partial(_masked_event, *parts))
            return
        event = _masked_event(*parts)
        if run.feed:
            run.feed.publish(node, phase, event)
        for sink in self._sinks:
            sink(event)
        notify_event(self._hooks.event, event)

    def _stream(self, delta: str) -> None:
        """Real text, for the run's own listeners alone."""
        if self._run.feed and not self._run.finished:
            self._run.feed.publish(self._node or self.node, "text", delta)

    def _withdraw(self) -> None:
        if self._run.feed:
            self._run.feed.publish(self.node, "reset", None)


def _masked_event(
    mask: Mask | None,
    run_id: str,
    node: Node,
    phase: Phase,
    moment: float,
    content: Mapping[str, Any] | None,
    plain: Mapping[str, Any] | None,
    notes: Mapping[str, Any] | None,
    outcome: _Outcome | None,
) -> Event:
    fields = masked(mask, Mask.event, notes, content, plain) or {"notes": {}}
    if outcome:
        fields["status"], fields["duration"], meter = outcome
        fields["usage"] = meter.read()
    return event_at(run_id, node, phase, moment, fields)
