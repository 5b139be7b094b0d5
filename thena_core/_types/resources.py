"""Things that are opened once and shared: connection pools, stores, plugins."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import weakref
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any, Self, TypeVar, overload

from thena_core._errors import log_failure

T = TypeVar("T")
Lock = TypeVar("Lock", bound=asyncio.Lock | asyncio.Semaphore | asyncio.Condition)

# Context managers that are shared as they are: entering one would hold it for good.
_LOCKS = (asyncio.Lock, asyncio.Semaphore, asyncio.Condition)


class Resources:
    """What an app has opened on one event loop. Also works alone, as `async with Resources()`."""

    def __init__(self) -> None:
        self._held: dict[Hashable, _Holder] = {}
        self._finalizer: weakref.finalize[..., Resources] | None = None

    @overload
    async def get(self, key: Hashable, factory: Callable[[], Lock]) -> Lock: ...
    @overload
    async def get(
        self, key: Hashable, factory: Callable[[], AbstractAsyncContextManager[T]]
    ) -> T: ...
    @overload
    async def get(self, key: Hashable, factory: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def get(self, key: Hashable, factory: Callable[[], T]) -> T: ...
    async def get(self, key: Hashable, factory: Callable[[], Any]) -> Any:
        """What is kept under `key`, made by `factory` if it is not there yet.

        The factory may be async. An async context manager is entered, and left on closing.
        A failure to open is raised to all who wait, and the next call tries again.
        """
        holder = self._held.get(key)
        if holder is None:
            holder = self._held[key] = _Holder(self._held, key, factory)
            if self._finalizer is None:
                loop = asyncio.get_running_loop()
                self._finalizer = weakref.finalize(self, _abandon, self._held, loop)
        opened = holder.opened
        return opened.result() if opened.done() else await asyncio.shield(opened)

    async def aclose(self) -> None:
        """Close everything, the last opened first."""
        await _close(self._held)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _Holder:
    """A task that enters one resource, waits, and leaves it.

    Cancel scopes need one task for both ends. And as `asyncio.run` cancels the tasks that are
    left, a script that never closes its app still closes its connections.
    """

    def __init__(self, held: dict[Hashable, _Holder], key: Hashable, factory: Any) -> None:
        self.opened: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.released = asyncio.Event()
        self._factory = factory
        # An empty context, so that the first run's variables do not reach later runs.
        self.task = asyncio.create_task(self._hold(held, key), context=contextvars.Context())

    async def _hold(self, held: dict[Hashable, _Holder], key: Hashable) -> None:
        try:
            async with AsyncExitStack() as stack:
                self.opened.set_result(await self._open(stack))
                held[key] = held.pop(key)  # It closes before whatever it opened for itself.
                await self.released.wait()
        except Exception as error:
            if not self.opened.done():
                self.opened.set_exception(error)
            elif self.released.is_set():
                raise
            else:
                log_failure("A shared resource failed while open", error)
        finally:
            self.opened.cancel()
            held.pop(key, None)

    async def _open(self, stack: AsyncExitStack) -> Any:
        # The factory may refer to the app, which must stay free to be collected.
        factory, self._factory = self._factory, None
        made = factory()
        if inspect.isawaitable(made) and not isinstance(made, AbstractAsyncContextManager):
            made = await made
        if isinstance(made, AbstractAsyncContextManager) and not isinstance(made, _LOCKS):
            return await stack.enter_async_context(made)
        return made


async def _close(held: dict[Hashable, _Holder]) -> None:
    failures = []
    while held:
        key, holder = next(reversed(held.items()))
        holder.released.set()
        if not holder.opened.done():
            holder.task.cancel()
        await asyncio.wait([holder.task])
        if held.get(key) is holder:  # It was cancelled before its first step.
            held.pop(key).opened.cancel()
        if not holder.task.cancelled() and (failure := holder.task.exception()):
            failures.append(failure)
    if failures:
        raise failures[0]


def _abandon(held: dict[Hashable, _Holder], loop: asyncio.AbstractEventLoop) -> None:
    """The owner was collected, or Python is exiting, with resources still open."""
    if not held or loop.is_closed():
        return
    if loop.is_running() or asyncio._get_running_loop():
        with suppress(RuntimeError):  # The loop closed just now.
            loop.call_soon_threadsafe(lambda: loop.create_task(_close(held)))
    else:
        loop.run_until_complete(_close(held))
