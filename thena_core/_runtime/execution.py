"""What all the nodes of one run share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs

from thena_core._errors import Stopped, is_halt
from thena_core._plugins.scopes import PluginSet
from thena_core._runtime.feed import Feed
from thena_core._runtime.workers import Workers
from thena_core._types.messages import Message
from thena_core._types.provider import ToolSpec
from thena_core._types.resources import Resources
from thena_core._types.result import Pending, Status
from thena_core._types.state import State
from thena_core._types.usage import Meter, Usage


class Ending(NamedTuple):
    """How a node or a run ends. `error` is set when it fails."""

    status: Status
    reason: str | None = None
    error: BaseException | None = None


class Sent(NamedTuple):
    """A request as observers last saw it."""

    node_id: str
    system: str | None
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    by_hook: bool = False


@attrs.define(eq=False, repr=False)
class Branch:
    """One line of work. Steps in sequence share one; children and parallel steps get their own."""

    state: State
    prompt: Any = None
    output: Any = None
    parent: Branch | None = None
    kept: dict[Hashable, Any] = attrs.Factory(dict)
    # Tool turns and children that have not ended. Each can add what it has so far to a state.
    under_way: dict[object, Callable[[State], None]] = attrs.Factory(dict)

    def snapshot(self) -> State:
        """The state as it would be if the run were cut now."""
        state = self.state.copy()
        for add_to in list(self.under_way.values()):
            add_to(state)
        return state


@attrs.define(eq=False, repr=False)
class Execution:
    id: str
    data: Any
    answers: dict[str, Any]
    provider: Any
    plugins: PluginSet
    resources: Resources
    workers: Workers
    loop: asyncio.AbstractEventLoop
    feed: Feed | None
    meter: Meter = attrs.Factory(Meter)
    earlier_usage: Usage | None = None
    locals: dict[Hashable, Any] = attrs.Factory(dict)
    call_ids: set[str] = attrs.Factory(set)
    sent: dict[str, Sent] = attrs.Factory(dict)
    pending: list[Pending] = attrs.Factory(list)
    hook_failures: list[Exception] = attrs.Factory(list)
    ending: Ending | None = None
    finished: bool = False

    def usage(self) -> Usage:
        usage = self.meter.read()
        return usage if self.earlier_usage is None else self.earlier_usage + usage

    def end(self, ending: Ending) -> None:
        """Let nothing new start. The first reason is the one that counts."""
        if self.ending is None:
            self.ending = ending

    def checkpoint(self) -> None:
        if self.ending is not None or self.finished:
            raise Stopped(self.ending.reason if self.ending else "the run has ended")

    def ending_for(self, interruption: BaseException) -> Ending:
        """What it means that `interruption` reached a node."""
        if isinstance(interruption, asyncio.CancelledError):
            return Ending("cancelled", "cancelled")
        if not is_halt(interruption):
            return Ending("failed", type(interruption).__name__, interruption)
        return self.ending or Ending("paused", "waiting for an answer")
