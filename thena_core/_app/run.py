"""A run in progress."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Generator
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any, Generic, Self

from thena_core._errors import ThenaError, log_failure
from thena_core._plugins.scopes import enter
from thena_core._runtime.execution import Branch, Ending, Execution
from thena_core._steps.context import step_context
from thena_core._steps.step import run_step
from thena_core._types.result import Output_co, Result
from thena_core._types.state import State
from thena_core._types.trace import Event

if TYPE_CHECKING:
    from thena_core._app.app import Thena


class Run(Generic[Output_co]):
    """Await it for the `Result`. As `async with`, leaving the block cancels it."""

    _task: asyncio.Task[Any] | None = None
    _result: Result[Output_co] | None = None
    _error: BaseException | None = None
    _collected = _cancelled = False

    def __init__(
        self,
        app: Thena[Output_co],
        execution: Execution,
        branch: Branch,
        signal: asyncio.Event | None,
    ) -> None:
        self._app, self._execution, self._branch, self._signal = app, execution, branch, signal
        self._ended = asyncio.Event()

    @property
    def id(self) -> str:
        return self._execution.id

    @property
    def state(self) -> State:
        """A copy of the state so far, with the calls under way. It can always be continued."""
        return self._branch.snapshot()

    def cancel(self) -> None:
        """Cut what is in flight, from any thread. The result's status is then `"cancelled"`."""
        if not (self._cancelled or self._execution.finished):
            self._cancelled = True
            self._execution.end(Ending("cancelled", "cancelled"))
            with suppress(RuntimeError):  # Its loop has closed.
                self._execution.loop.call_soon_threadsafe(self._interrupt)

    async def events(self) -> AsyncIterator[Event]:
        """Every event from the first, text deltas included, until the run ends."""
        if self._execution.feed:
            async for event in self._execution.feed.events(self.id):
                yield event
        await self._ended.wait()

    async def text(self) -> AsyncIterator[str]:
        """What the agents say, as they say it. If the run fails, its error is raised at the end."""
        if self._execution.feed:
            async for text in self._execution.feed.text():
                yield text
        await self._ended.wait()
        self._outcome()

    def __await__(self) -> Generator[Any, None, Result[Output_co]]:
        return self._wait().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cancel_and_wait()

    def __del__(self) -> None:
        if self._error is not None and not self._collected:
            # Only the type: the message is content, and nothing here can mask it.
            kind = type(self._error).__name__
            log_failure(f"The run {self.id!r} failed with {kind}, and was never awaited")

    async def _wait(self) -> Result[Output_co]:
        try:
            await self._ended.wait()
        except asyncio.CancelledError:
            await self._cancel_and_wait()
            raise
        return self._outcome()

    async def _cancel_and_wait(self) -> None:
        self.cancel()
        await self._ended.wait()

    def _interrupt(self) -> None:
        if self._task and not self._execution.finished:
            self._task.cancel()

    def _outcome(self) -> Result[Output_co]:
        self._collected = True
        if self._error is not None:
            raise self._error
        assert self._result is not None
        return self._result

    async def _main(self) -> None:
        """The run's task. It never raises: what happened waits here for whoever asks."""
        run, watcher, ending = self._execution, None, Ending("done")
        self._task = asyncio.current_task()
        try:
            if self._signal is not None:
                if self._signal.is_set():
                    self.cancel()
                watcher = asyncio.create_task(self._watch(self._signal))
            await self._execute()
        except BaseException as error:
            ending = run.ending_for(error)
        run.finished = True
        if watcher:
            watcher.cancel()
        self._finish(ending)

    async def _watch(self, signal: asyncio.Event) -> None:
        try:
            await signal.wait()
        except RuntimeError as error:  # The event belongs to another loop.
            self._execution.end(Ending("failed", "RuntimeError", error))
        self.cancel()

    async def _execute(self) -> None:
        app, run, branch = self._app, self._execution, self._branch
        for plugin in app._plugins.to_enter:
            await enter(plugin, run.resources)
        ctx = step_context(run, None, app.step, branch)
        if run.plugins is app._plugins or not run.plugins.to_enter:
            await run_step(app.step, ctx, branch.prompt)
            return
        interruption = None
        async with AsyncExitStack() as stack:
            for plugin in run.plugins.to_enter:
                await stack.enter_async_context(plugin)
            try:
                await run_step(app.step, ctx, branch.prompt)
            except BaseException as error:  # Kept from plugins, which could swallow or wrap it.
                interruption = error
        if interruption:
            raise interruption

    def _abandon(self) -> None:
        if not self._ended.is_set():
            self._finish(Ending("cancelled", "cancelled"))

    def _finish(self, ending: Ending) -> None:
        run = self._execution
        self._result = Result(
            status=ending.status,
            reason=ending.reason,
            partial=self._branch.output,
            state=self._branch.state,
            usage=run.usage(),
            pending=tuple(run.pending) if ending.status == "paused" else (),
            run_id=run.id,
        )
        self._error, self._task = ending.error, None
        if isinstance(ending.error, ThenaError):
            ending.error.result = self._result
        if run.feed:
            run.feed.close()
        self._ended.set()
