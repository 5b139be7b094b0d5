"""A plugin for one attempt: it stops where a hand-over loses nothing, and sees bad answers."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, ClassVar, TypeVar

import attrs

from thena_core import (
    Context,
    NextChat,
    NextStep,
    NextToolCall,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    hookimpl,
)

T = TypeVar("T")

HANDED_OVER = "handed over to another worker"


@attrs.define(eq=False)
class Escort:
    """`asked` has the ids of the questions of the last pause."""

    # Just inside the journal, so that it sees only new work.
    order: ClassVar[int] = -99

    asked: list[str]
    is_leaving: bool = False
    _tools: dict[str, asyncio.Event] = attrs.Factory(dict)
    _blamed: dict[int, tuple[BaseException, list[str]]] = attrs.Factory(dict)

    def rejected_by(self, error: BaseException) -> list[str]:
        """The questions whose own node raised `error` once it had their answers."""
        return self._blamed.get(id(error), (error, []))[1]

    @hookimpl
    async def thena_step(self, ctx: Context, call_next: NextStep) -> Any:
        return await self._attend(ctx, call_next)

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        return await self._attend(ctx, partial(call_next, request))

    @hookimpl
    async def thena_tool_call(
        self, ctx: Context, call: ToolCall, call_next: NextToolCall
    ) -> ToolResult:
        return await self._attend(ctx, partial(call_next, call))

    async def _attend(self, ctx: Context, work: Callable[[], Awaitable[T]]) -> T:
        node = ctx.node
        if self.is_leaving and not any(node.id.startswith(f"{each}/") for each in self._tools):
            # A stop would also reach what these tools run inside, and leave their outcome unknown.
            for ended in list(self._tools.values()):
                await ended.wait()
            ctx.stop(HANDED_OVER)
        if node.kind == "tool" and ctx.tool and not ctx.tool.repeatable:
            self._tools[node.id] = asyncio.Event()
        try:
            return await work()
        except BaseException as interruption:
            if self.asked and (error := ctx.ending(interruption).error):
                self._blame(ctx, error)
            raise
        finally:
            if node.id in self._tools:
                self._tools.pop(node.id).set()

    def _blame(self, ctx: Context, error: BaseException) -> None:
        if id(error) not in self._blamed:  # Otherwise it is only passing through this node.
            own = (key for key in self.asked if key.rpartition("?")[0] == ctx.node.id)
            # A tool that has run may have acted on its answer.
            rejected = [] if ctx.tool_started else [key for key in own if key in ctx.answers]
            self._blamed[id(error)] = error, rejected
            for key in rejected:  # Withdrawn, so that the journal does not hold the run to it.
                del ctx.answers[key]
