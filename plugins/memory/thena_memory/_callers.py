"""Which step is calling a memory, and so whose memories it may reach."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import attrs

from thena_core import Context


@attrs.define(eq=False)
class Caller:
    memory: object
    ctx: Context | None
    run: object
    loop: asyncio.AbstractEventLoop


# `recall` is handed no context, so the context travels with the task.
_CALLERS: ContextVar[tuple[Caller, ...]] = ContextVar("thena_memory", default=())


@contextmanager
def calling(memory: object, ctx: Context) -> Iterator[None]:
    caller = Caller(memory, ctx, ctx.local(Caller, object), asyncio.get_running_loop())
    token = _CALLERS.set((caller, *_CALLERS.get()))
    try:
        yield
    finally:
        # A task that outlives its run, such as a worker started on first use, may go on to serve
        # other tenants. It must not keep this one.
        caller.ctx = None
        _CALLERS.reset(token)


def caller_of(memory: object) -> Caller | None:
    """The nearest step of the nearest run that has `memory` on, unless that run has ended."""
    callers = [each for each in _CALLERS.get() if each.memory is memory]
    return next((each for each in callers if each.ctx and each.run is callers[0].run), None)
