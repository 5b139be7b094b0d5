"""Which text to stream, and how to end with the answer whatever was streamed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from thena_cli._console import Console
from thena_core import (
    ConfigError,
    Context,
    Event,
    NextChat,
    Reply,
    Request,
    Step,
    Workflow,
    hookimpl,
)


@runtime_checkable
class _ChangesAnswers(Protocol):
    thena_response: Callable[..., Any]


class LastStep:
    """Finds the node of the step that ends the run, as far as that is known beforehand."""

    def __init__(self, step: Step[Any]) -> None:
        self._node: str | None = None
        # For each level: a name, and how many children of that name have yet to start.
        self._way = [(step.name, 1)]
        while isinstance(step, Workflow):
            names = [each.name for each in step.steps]
            step = step.steps[-1]
            self._way.append((step.name, names.count(step.name)))

    def see_start(self, event: Event) -> None:
        if self._way and (event.parent_id, event.name) == (self._node, self._way[0][0]):
            name, left = self._way.pop(0)
            if left > 1:
                self._way.insert(0, (name, left - 1))
            else:
                self._node = event.node_id

    def is_at(self, node_id: str | None) -> bool:
        return not self._way and node_id == self._node


class Answer:
    """A plugin of one run, which is also given that run's events through `see`."""

    order = -1000  # Before a log, which would write on the answer's unfinished line.

    def __init__(self, console: Console, step: Step[Any]) -> None:
        self._console, self._last_step = console, LastStep(step)
        self._candidates: set[str] = set()  # The ids of the replies that may be the answer.
        self._speaker: str | None = None
        self._unwritten: list[str] = []
        self._written: list[str] = []
        self._flush_soon: asyncio.Handle | None = None

    @hookimpl
    def thena_event(self, event: Event) -> None:
        if event.phase == "start":
            self._last_step.see_start(event)
        elif event.node_id == self._speaker and self._console.is_terminal:
            self._flush()
            self._console.end_line()

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        if not self._may_answer(ctx, request):
            return await call_next(request)
        self._candidates.add(ctx.node.id)
        reply = await call_next(request)
        if reply.message.tool_calls:
            self._candidates.discard(ctx.node.id)
        await asyncio.sleep(0)  # Lets `see` catch up before the node ends.
        return reply

    def _may_answer(self, ctx: Context, request: Request) -> bool:
        agent, parent = ctx.agent, ctx.node.parent
        if not (agent and parent and self._last_step.is_at(parent.id)):
            return False
        if agent.output is not str or request.tool_choice not in (None, "none"):
            return False
        if request.tools and not self._console.is_terminal:
            return False  # It may be a remark before a call, which a pipe cannot take back.
        try:
            ctx.plugin(_ChangesAnswers)  # type: ignore[type-abstract]
        except ConfigError:
            return True
        return False

    def see(self, event: Event) -> None:
        if event.phase == "text":
            if event.node_id in self._candidates:
                self._hear(event.node_id, event.content)
        elif event.phase == "reset" and event.node_id == self._speaker:
            self._speaker, self._unwritten = None, []
            if self._written:  # The next attempt may well begin the same way, which `finish` sees.
                self._candidates.discard(event.node_id)
        elif event.kind == "tool" and self._last_step.is_at(event.parent_id):
            self.withdraw()

    def finish(self, answer: str) -> None:
        written, self._unwritten = "".join(self._written), []
        if answer.startswith(written):
            self._console.write(answer[len(written) :])
        elif answer.strip() != written.strip():
            self.withdraw()
            self._console.write(answer)

    def withdraw(self) -> None:
        if self._written:
            self._console.end_line()
            self._console.note("thena: The text streamed so far is not the answer.", dim=True)
        self._speaker, self._written, self._unwritten = None, [], []

    def _hear(self, node_id: str, delta: str) -> None:
        if node_id != self._speaker:
            self.withdraw()
            self._speaker = node_id
        self._unwritten.append(delta)
        if self._flush_soon is None:  # Deltas that arrived together are written together.
            self._flush_soon = asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_soon = None
        if self._unwritten:
            self._written.append("".join(self._unwritten))
            self._unwritten = []
            self._console.write(self._written[-1])
