"""The app: a step, its plugins, and the three ways to run it."""

from __future__ import annotations

import asyncio
import copy
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Generic, Self, overload

from typing_extensions import TypeVar

from thena_core._agent.agent import ProviderLike
from thena_core._app.homes import Home, Homes
from thena_core._app.run import Run
from thena_core._calls.providers import check_provider
from thena_core._errors import ConfigError, require_positive
from thena_core._plugins.scopes import PluginSet, enter
from thena_core._runtime.execution import Branch, Execution
from thena_core._runtime.feed import Feed
from thena_core._runtime.masking import mask_for, redacted
from thena_core._steps.context import Context
from thena_core._steps.step import Step, as_step, prompt_content
from thena_core._types.messages import Message
from thena_core._types.result import Output_co, Result
from thena_core._types.state import State, own_copy

T = TypeVar("T")
Data = TypeVar("Data", default=Any)

_SIGNAL_POLL_SECONDS = 0.02


class Thena(Generic[Output_co, Data]):
    """Runs `step` with plugins. One app serves any number of runs, also at the same time.

    An option names an installed plugin: `report=True`, `budget={"max_chat_calls": 20}`.
    `max_threads` is how many tools that are not async can run at once.
    `Thena[Output, Data]` lets a type checker see what `data=` must be.
    """

    def __init__(
        self,
        step: Step[Output_co] | Callable[[Context[Data, Any]], Awaitable[Output_co]],
        *,
        plugins: Iterable[object] = (),
        max_threads: int = 64,
        **options: Any,
    ) -> None:
        require_positive("max_threads", max_threads)
        self.step: Step[Output_co] = as_step(step)
        self._equip(PluginSet(plugins, options), max_threads)

    def _equip(self, plugins: PluginSet, max_threads: int) -> None:
        self._plugins, self._homes = plugins, Homes(max_threads)
        for each in self.step.walk():
            if each._plugins():
                plugins.for_agent(each, each._plugins())

    def with_options(self, **options: Any) -> Self:
        """A new app with these options merged over this one's. It opens and closes on its own."""
        app = copy.copy(self)
        app._equip(self._plugins.with_options(options), self._homes.workers.size)
        return app

    @overload
    def plugin(self, which: type[T]) -> T: ...
    @overload
    def plugin(self, which: str) -> Any: ...
    def plugin(self, which: type[Any] | str) -> Any:
        """The app's plugin of this class, or of the class that this option names."""
        if not isinstance(which, str):
            return self._plugins.hooks.nearest(which)
        if found := self._plugins.named(which):
            return found[0]
        raise ConfigError(f"The plugin {which!r} is not on. Pass {which}=True to Thena.")

    def redact(self, text: str) -> str:
        """`ctx.redact` for text outside a run."""
        return redacted(mask_for(self._plugins, self._plugins.hooks), text)

    def start(
        self,
        prompt: object = None,
        *,
        state: State | Mapping[str, Any] | None = None,
        data: Data | None = None,
        signal: asyncio.Event | None = None,
        observe: bool = True,
        provider: ProviderLike | None = None,
        run_id: str | None = None,
        answers: Mapping[str, Any] | None = None,
        plugins: Iterable[object] = (),
        **options: Any,
    ) -> Run[Output_co]:
        """Begin a run and return at once, to listen to it or to cancel it."""
        loop = asyncio._get_running_loop()
        if loop is None:
            raise ConfigError("start() needs a running event loop. From a script, use run_sync().")
        if signal is not None and not isinstance(signal, asyncio.Event):
            raise ConfigError(f"signal= takes an asyncio.Event, not a {type(signal).__name__}.")
        home = self._homes.on(loop)
        run = self._new_run(
            home, prompt, state, data, signal, observe, provider, run_id, answers, plugins, options
        )
        home.launch(run)
        return run

    async def run(
        self,
        prompt: object = None,
        *,
        state: State | Mapping[str, Any] | None = None,
        data: Data | None = None,
        signal: asyncio.Event | None = None,
        observe: bool = False,
        provider: ProviderLike | None = None,
        run_id: str | None = None,
        answers: Mapping[str, Any] | None = None,
        plugins: Iterable[object] = (),
        **options: Any,
    ) -> Result[Output_co]:
        """Run to the end. Pass an earlier `result.state` to continue that conversation."""
        return await self.start(
            prompt,
            state=state,
            data=data,
            signal=signal,
            observe=observe,
            provider=provider,
            run_id=run_id,
            answers=answers,
            plugins=plugins,
            **options,
        )

    def run_sync(
        self,
        prompt: object = None,
        *,
        state: State | Mapping[str, Any] | None = None,
        data: Data | None = None,
        signal: asyncio.Event | threading.Event | None = None,
        observe: bool = False,
        provider: ProviderLike | None = None,
        run_id: str | None = None,
        answers: Mapping[str, Any] | None = None,
        plugins: Iterable[object] = (),
        **options: Any,
    ) -> Result[Output_co]:
        """`run` for code that is not async. It works from many threads, and under Jupyter."""
        home = self._homes.private()
        if asyncio._get_running_loop() is home.loop:
            raise ConfigError("run_sync() would wait for itself here. Use `await ctx.run(step)`.")
        run = self._new_run(
            home, prompt, state, data, None, observe, provider, run_id, answers, plugins, options
        )
        ended = threading.Event()
        if signal is not None and signal.is_set():
            run.cancel()
        try:
            home.loop.call_soon_threadsafe(
                lambda: home.launch(run).add_done_callback(lambda _: ended.set())
            )
            # The signal is set from another thread, and so cannot wake the private loop.
            while not ended.wait(1 if signal is None else _SIGNAL_POLL_SECONDS):
                if home.loop.is_closed():  # Another thread closed the app just as this began.
                    run._abandon()
                    break
                if signal is not None and signal.is_set():
                    run.cancel()
        except BaseException:  # Ctrl-C. A second one stops the waiting too.
            run.cancel()
            if not home.loop.is_closed():
                ended.wait()
            raise
        return run._outcome()

    def _new_run(
        self,
        home: Home,
        prompt: object,
        state: State | Mapping[str, Any] | None,
        data: Any,
        signal: asyncio.Event | None,
        observe: bool,
        provider: ProviderLike | None,
        run_id: str | None,
        answers: Mapping[str, Any] | None,
        plugins: Iterable[object],
        options: Mapping[str, Any],
    ) -> Run[Output_co]:
        if provider is not None:
            check_provider(provider)
        if run_id is not None and not (isinstance(run_id, str) and run_id):
            raise ConfigError("run_id must be text, and not empty.")
        branch = Branch(own_copy(state), prompt)
        execution = Execution(
            id=run_id or os.urandom(16).hex(),
            data=data,
            answers=dict(answers or {}),
            provider=provider,
            plugins=PluginSet(plugins, options, self._plugins)
            if plugins or options
            else self._plugins,
            resources=home.resources,
            workers=self._homes.workers,
            loop=home.loop,
            feed=Feed() if observe else None,
        )
        if prompt is not None:
            branch.state.history.append(Message(role="user", content=prompt_content(prompt)))
        return Run(self, execution, branch, signal)

    async def aclose(self) -> None:
        """Cancel the runs in flight and close what was opened. A later run opens it again."""
        await self._homes.aclose()

    def close(self) -> None:
        """`aclose` for code that is not async."""
        self._homes.close()

    async def __aenter__(self) -> Self:
        await self._open(self._homes.on(asyncio.get_running_loop()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        home = self._homes.private()
        asyncio.run_coroutine_threadsafe(self._open(home), home.loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _open(self, home: Home) -> None:
        try:
            for plugin in self._plugins.to_enter:
                await enter(plugin, home.resources)
        except BaseException:
            await home.resources.aclose()
            raise
