"""Where a memory is in use: the event loops that entered it, and the step that is calling."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import attrs

from thena_core import Context, Resources
from thena_memory._store import Space


@attrs.define(eq=False)
class Opening:
    """Shared by all who entered one memory on one loop. The last to leave closes it."""

    users: int = 0
    resources: Resources = attrs.field(factory=Resources)
    space: Space | None = None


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
