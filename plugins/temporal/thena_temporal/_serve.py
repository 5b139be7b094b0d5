"""Makes a Temporal worker serve apps."""

from __future__ import annotations

from asyncio import AbstractEventLoop
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

from temporalio import activity
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkerConfig

from thena_core import ConfigError, Thena
from thena_journal import Journal
from thena_temporal import _payloads as payloads
from thena_temporal._attempt import Attempt
from thena_temporal._heartbeats import loop_on_a_thread
from thena_temporal._payloads import Job, Outcome
from thena_temporal._workflow import ThenaRun


class Serve(SimplePlugin):
    """A plugin for Temporal's `Worker`, which then serves `apps` by name.

    `data(data_ref)`, async or not, makes `ctx.data` for each attempt. `shared_disk` says that all
    workers see the same SQLite journal. At shutdown, calls under way get `grace` seconds to finish.
    """

    def __init__(
        self,
        apps: Mapping[str, Thena[Any]],
        *,
        data: Callable[[Any], Any] | None = None,
        shared_disk: bool = False,
        grace: float = 20,
    ) -> None:
        if not (isinstance(apps, Mapping) and all(isinstance(a, Thena) for a in apps.values())):
            raise ConfigError('Serve takes apps by name, as in {"support": Thena(agent, ...)}.')
        if data is not None and not callable(data):
            raise ConfigError("data takes a function, which makes ctx.data from a run's data_ref.")
        if not (isinstance(grace, int | float) and grace >= 0):
            raise ConfigError("grace must be a number of seconds, 0 or more.")
        for name, app in apps.items():
            _check_journal(name, app, shared_disk)
        self._apps, self._data, self._grace = dict(apps), data, grace
        # Several workers may share this object, and each has a thread of its own.
        self._heartbeats = ContextVar[AbstractEventLoop]("thena_heartbeats")
        super().__init__("thena", activities=[self._attempt], workflows=[ThenaRun])

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        # That long, a dead worker's runs wait for it again after they have moved.
        wait = config.get("sticky_queue_schedule_to_start_timeout")
        if wait == timedelta(seconds=10) and not config.get("workflows"):
            config["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=1)
        return super().configure_worker(config)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        with loop_on_a_thread() as loop:
            token = self._heartbeats.set(loop)
            try:
                await next(worker)
            finally:
                self._heartbeats.reset(token)

    @activity.defn(name=payloads.ACTIVITY)
    async def _attempt(self, stored: dict[str, Any], asked: list[str]) -> Outcome:
        job = cast(Job, stored)
        if problem := payloads.other_version(job) or self._cannot_serve(job):
            return payloads.failed("ConfigError", problem)
        attempt = Attempt(self._apps[job["app"]], self._data, job, asked)
        return await attempt.perform(self._heartbeats.get(), self._grace)

    def _cannot_serve(self, job: Job) -> str | None:
        if job["app"] not in self._apps:
            return f"The worker has no app {job['app']!r}. It has: {', '.join(sorted(self._apps))}."
        if job["data_ref"] is not None and self._data is None:
            return "The run has a data_ref, and the worker no function for it: Serve(data=...)."
        return None


def _check_journal(name: str, app: Thena[Any], shared_disk: bool) -> None:
    try:
        journal = app.plugin(Journal)
    except ConfigError:
        raise ConfigError(
            f"The app {name!r} has no journal, so each retry would repeat its calls. "
            'Give it one that all workers share: Thena(..., journal="postgresql://...").'
        ) from None
    if isinstance(journal.database, Path) and not shared_disk:
        raise ConfigError(
            f"The app {name!r} has an SQLite journal, which other machines cannot see. Use "
            'journal="postgresql://...", or say shared_disk=True if all workers are on this one.'
        )
