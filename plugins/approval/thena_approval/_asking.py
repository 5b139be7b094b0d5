"""Puts a question to the application's `ask`."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import attrs

from thena_approval._callbacks import Callback, settled
from thena_core import Context, Pending, printable, to_json


@attrs.frozen(kw_only=True)
class Question(Pending):
    """A call that waits. As text, it is one line that is safe to print."""

    tool: str
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return self.tool

    def __str__(self) -> str:
        # Escapes and invisible characters could make a call look like another.
        return f"{self.tool} {printable(to_json(self.arguments), strict=True)}"


def asker(ask: Callable[..., Any]) -> Callback:
    return Callback(_at_the_keyboard if ask is input else ask, "ask")


def _at_the_keyboard(question: Question) -> bool | str | None:
    """`input` itself gives only text, and so could never approve."""
    typed = input(f"{question}\nApprove? y, n or a reason to refuse: ").strip()
    if typed.lower() in ("y", "yes", "n", "no"):
        return typed.lower().startswith("y")
    return typed or None


async def put(ask: Callback, ctx: Context, pending: Pending) -> Any:
    question = Question(**attrs.asdict(pending, recurse=False))
    if inspect.iscoroutinefunction(ask.function):
        return await settled(ask(ctx, question))
    keyboard = await ctx.resources.get(put, threading.Lock)
    return await settled(await _in_a_thread(partial(ask, ctx, question), keyboard))


async def _in_a_thread(function: Callable[[], Any], turn: threading.Lock) -> Any:
    outcome: Future[tuple[Any, BaseException | None]] = Future()

    def work() -> None:
        with turn:  # Held by the thread, which goes on reading after its run is cancelled.
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result((function(), None))
                except BaseException as error:
                    outcome.set_result((None, error))

    # Python would wait at exit for an executor's thread, and so for the person.
    threading.Thread(
        target=contextvars.copy_context().run, args=(work,), name="thena-approval", daemon=True
    ).start()
    value, error = await asyncio.wrap_future(outcome)
    if error is not None:
        raise error
    return value
