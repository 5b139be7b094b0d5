"""The activity: one attempt at a run, on this worker."""

from __future__ import annotations

import asyncio
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from thena_core import Result, Run, Thena, ThenaError
from thena_temporal import _payloads as payloads
from thena_temporal._escort import HANDED_OVER, Escort
from thena_temporal._heartbeats import Heartbeat
from thena_temporal._payloads import Job, Outcome
from thena_temporal._reports import Reporter, is_transient


class Attempt:
    def __init__(
        self, app: Thena[Any], make_data: Callable[[Any], Any] | None, job: Job, asked: list[str]
    ) -> None:
        self._app, self._make_data, self._job = app, make_data, job
        self._escort, self._reporter = Escort(asked), Reporter(app.redact, job["with_state"])
        self._run: Run[Any] | None = None
        self._is_transient = False

    async def perform(self, heartbeats: asyncio.AbstractEventLoop, grace: float) -> Outcome:
        """Only a failure that is worth another attempt is raised."""
        work = asyncio.create_task(self._work())
        cut = partial(self._cut, work)
        heartbeat = Heartbeat(partial(work.get_loop().call_soon_threadsafe, cut))
        beating = asyncio.run_coroutine_threadsafe(heartbeat.keep_up(), heartbeats)
        leaving = asyncio.create_task(self._leave_with_the_worker(cut, grace))
        try:
            while not work.done():
                # The SDK cancels at shutdown and when it has missed us, which must cut no call.
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work], timeout=heartbeat.interval)
                    if not work.done():
                        activity.heartbeat()  # The SDK keeps a clock of its own.
        finally:
            beating.cancel()
            leaving.cancel()
        outcome = payloads.ended("cancelled", "cancelled") if work.cancelled() else work.result()
        was_cut = outcome["status"] == "cancelled" and not heartbeat.is_cancelled
        if outcome["status"] == "moved" or (was_cut and self._escort.is_leaving):
            return payloads.ended("moved", HANDED_OVER)
        if was_cut:
            outcome = payloads.failed("CancelledError", "Something on the worker cut the run.")
        if was_cut or self._is_transient:
            failure = outcome["failure"]
            raise ApplicationError(failure["message"], outcome, type=failure["kinds"][0])
        await heartbeat.deliver_if_late(outcome)
        return outcome

    def _cut(self, work: asyncio.Task[Outcome]) -> None:
        (self._run or work).cancel()

    async def _leave_with_the_worker(self, cut: Callable[[], None], grace: float) -> None:
        await activity.wait_for_worker_shutdown()
        self._escort.is_leaving = True
        await asyncio.sleep(grace)
        cut()

    async def _work(self) -> Outcome:
        result = None
        try:
            result = await self._result()
            if (result.status, result.reason) == ("stopped", HANDED_OVER):
                return payloads.ended("moved", HANDED_OVER)
            return self._reporter.of_result(result)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Raised, it would go into the history as it is.
            if isinstance(error, ThenaError):
                result = result or error.result
            return self._failure(error, result)

    async def _result(self) -> Result[Any]:
        job = self._job
        data = self._make_data(job["data_ref"]) if self._make_data else None
        self._reporter.data = data = await data if inspect.iscoroutine(data) else data
        prompt, state = payloads.read_given(job["given"])
        self._run = self._app.start(
            prompt,
            state=state,
            data=data,
            observe=False,
            run_id=job["run_id"],
            answers={key: json.loads(text) for key, text in job["answers"].items()},
            plugins=[self._escort],
        )
        return await self._run

    def _failure(self, error: BaseException, result: Result[Any] | None) -> Outcome:
        outcome = self._reporter.of_error(error, result)
        self._is_transient = is_transient(error)
        if self._is_transient or not (rejected := self._escort.rejected_by(error)):
            return outcome
        why = f"{outcome['reason']}: {outcome['failure']['message']}"
        reason = f"The answer to {rejected[0]!r} was rejected. {why}"
        return payloads.ended("rejected", reason) | {"rejected": rejected}
