"""The questions and answers of one run, which all its approvals share."""

from __future__ import annotations

import asyncio
from collections import Counter
from functools import partial
from typing import Any, NoReturn

from thena_approval._asking import put
from thena_approval._callbacks import Callback
from thena_core import ConfigError, Context, Pending, ToolResult

_INFO = "Approve this call?"
_REFUSED = "This call needs approval and was refused, so it did not run."


class Decisions:
    def __init__(self) -> None:
        self.approved: dict[tuple[Context, int], list[object]] = {}
        """For each call that is under way, the `ask` functions that have approved it."""
        self._asked = Counter[str]()
        self._turn = asyncio.Lock()
        self._failed = False

    async def refusal(self, ctx: Context, ask: Callback | None) -> ToolResult | None:
        """Ask about the call of `ctx`. `None` means that it was approved."""
        ctx.answers[self._next_memo(ctx)] = True
        self._asked[ctx.node.id] += 1
        answer = await ctx.ask(_INFO, partial(self._put, ask, ctx) if ask else None)
        self._check(ctx, answer)
        if answer is True:
            ctx.note(approval="approved")
            return None
        reason = answer and answer.strip()
        ctx.note(approval=f"refused: {reason}" if reason else "refused")
        # No error, which would count towards `max_fails`: the model did nothing wrong.
        return ToolResult(content=f"{_REFUSED} The reason: {reason}" if reason else _REFUSED)

    def has_open_question(self, ctx: Context) -> bool:
        """Whether an earlier attempt at this run asked more about this call than this one has."""
        return self._next_memo(ctx) in ctx.answers

    def give_up(self, ctx: Context, error: Exception) -> NoReturn:
        # Through a stop, so that no handler swallows it, and calls under way are not cut.
        self._failed = True
        ctx.stop(type(error).__name__, error=error)

    async def _put(self, ask: Callback, ctx: Context, question: Pending) -> Any:
        async with self._turn:
            if self._failed:
                ctx.stop()
            try:
                answer = await put(ask, ctx, question)
            except Exception as error:
                self.give_up(ctx, error)
            if answer is not None:  # Now, before the next question has its turn.
                self._check(ctx, answer)
            return answer

    def _check(self, ctx: Context, answer: object) -> None:
        if not isinstance(answer, bool | str):
            for question, given in list(ctx.answers.items()):  # So that no journal keeps it.
                if given is answer and question.startswith(f"{ctx.node.id}?"):
                    del ctx.answers[question]
            message = (
                f"The answer for {ctx.node.id!r} is of the type {type(answer).__name__}. "
                "Give True to approve, and False or a text to refuse."
            )
            self.give_up(ctx, ConfigError(message))

    def _next_memo(self, ctx: Context) -> str:
        """A key in `ctx.answers`, which a journal keeps. It is no question's id."""
        return f"approval: asked {ctx.node.id} {self._asked[ctx.node.id] + 1}"
