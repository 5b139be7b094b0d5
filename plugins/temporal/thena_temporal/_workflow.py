"""The workflow. It runs none of the user's code.

Each pause and each hand-over continues it as new, so no history grows with the run.
Temporal replays histories against this code, so a change must still give the same commands.
"""

from __future__ import annotations

import asyncio
import itertools
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from thena_temporal import _payloads as payloads
from thena_temporal._payloads import Job, Outcome

# The types of the errors with which an update is turned away, which adds nothing to the history.
REFUSED, REPEATED = "AnswerRefused", "AnswerRepeated"

_REMEMBERED_BYTES = 50_000  # Of earlier answers, to know one that is sent again.
_NO_LIMIT = timedelta(days=3650)  # Temporal wants one. A run's own is its budget.


def unknown_among(answers: dict[str, str], answered: list[list[str]]) -> list[str]:
    """The ids that were not given just these answers before."""
    before = {each[0]: each[1] for each in answered}
    return [key for key, text in answers.items() if before.get(key) != payloads.digest(text)]


@workflow.defn(name=payloads.WORKFLOW, sandboxed=False)
class ThenaRun:
    @workflow.init
    def __init__(self, job: dict) -> None:  # type: ignore[type-arg]
        self._job: Job = job  # type: ignore[assignment]
        self._arrived: dict[str, str] = {}

    @workflow.run
    async def run(self, job: dict) -> Outcome:  # type: ignore[type-arg]
        if problem := payloads.other_version(job):
            raise ApplicationError(problem, type="ConfigError", non_retryable=True)
        with suppress(asyncio.CancelledError):
            await workflow.wait_condition(lambda: bool(self._arrived) or not job["waiting"])
        if _is_cancelled():
            return self._end(_cancelled(job["pause"] if job["waiting"] else None))
        outcome = await self._attempt()
        if outcome["status"] in ("paused", "moved", "rejected"):
            if not _is_cancelled():
                workflow.continue_as_new(self._next_job(outcome))
            outcome = _cancelled(outcome)
        return self._end(outcome)

    @workflow.update(name=payloads.UPDATE)
    def answer(self, answers: dict[str, str]) -> None:
        for key in unknown_among(answers, self._job["answered"]):
            self._arrived[key] = answers[key]
            self._job["answered"].append([key, payloads.digest(answers[key])])

    @answer.validator
    def check(self, answers: dict[str, str]) -> None:
        job = self._job
        if not (new := unknown_among(answers, job["answered"])):
            raise ApplicationError("It has these answers already.", type=REPEATED)
        if problem := self._fault_in({key: answers[key] for key in new}):
            raise ApplicationError(f"The run {job['run_id']!r} {problem}", type=REFUSED)

    def _fault_in(self, new: dict[str, str]) -> str | None:
        job = self._job
        taken = job["answers"] | self._arrived
        waiting = dict.fromkeys(key for key in _asked(job["pause"]) if key not in taken)
        for key in new:
            if key not in waiting and key in (each[0] for each in job["answered"]):
                return f"has another answer to {key!r} already."
            if key not in waiting:
                listed = ", ".join(list(waiting)[:20]) or "none, while it is going on"
                return f"is not waiting for {key[:300]!r}. Use an id of result.pending: {listed}."
        if payloads.size(taken | new) > payloads.MAX_ANSWER_BYTES:
            return f"can hold {payloads.MAX_ANSWER_BYTES:,} bytes of answers at a time."
        return "was cancelled." if _is_cancelled() else None

    async def _attempt(self) -> Outcome:
        job = self._job
        job["answers"] |= self._arrived
        self._arrived = {}
        attempt = workflow.start_activity(
            payloads.ACTIVITY,
            args=[job | {"pause": None, "answered": []}, _asked(job["pause"])],
            summary=job["app"][:100],
            start_to_close_timeout=_NO_LIMIT,
            heartbeat_timeout=timedelta(seconds=job["heartbeat_timeout"]),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            retry_policy=RetryPolicy(
                maximum_attempts=job["max_attempts"], maximum_interval=timedelta(seconds=60)
            ),
        )
        try:
            outcome: Outcome = await attempt
        except (ActivityError, asyncio.CancelledError) as error:
            return _cancelled(None) if _is_cancelled() else self._given_up(error.__cause__)
        return outcome

    def _given_up(self, cause: BaseException | None) -> Outcome:
        if isinstance(cause, ApplicationError) and cause.details:
            outcome: Outcome = cause.details[0]
            return outcome
        message = f"No worker finished the run in {self._job['max_attempts']} attempts: {cause}"
        return payloads.failed("WorkerLost", message)

    def _next_job(self, outcome: Outcome) -> Job:
        job, arrived = self._job.copy(), self._arrived
        if outcome["status"] == "paused":
            job["given"], job["pause"], job["answers"] = {}, outcome, {}
            # What is asked again must be answered again.
            _forget(job, [key for key in _asked(outcome) if key not in arrived])
            arrived = {key: arrived[key] for key in _asked(outcome) if key in arrived}
        elif outcome["status"] == "rejected":
            assert job["pause"] is not None
            job["pause"] = job["pause"] | {"reason": outcome["reason"]}
            _forget(job, [key for key in outcome["rejected"] if key not in arrived])
        job["answers"] = job["answers"] | arrived
        job["waiting"] = outcome["status"] != "moved" and not arrived
        job["answered"] = _latest(job["answered"])
        return job

    def _end(self, outcome: Outcome) -> Outcome:
        outcome["answered"] = _latest(self._job["answered"])
        if failure := outcome.get("failure"):
            kind = failure["kinds"][0]
            raise ApplicationError(failure["message"], outcome, type=kind, non_retryable=True)
        return outcome


def _is_cancelled() -> bool:
    return workflow.cancellation_reason() is not None


def _cancelled(last: Outcome | None) -> Outcome:
    ending = payloads.ended("cancelled", "cancelled")
    return (last or ending) | ending | {"questions": []}


def _asked(pause: Outcome | None) -> list[str]:
    return [question["id"] for question in pause["questions"]] if pause else []


def _latest(answered: list[list[str]]) -> list[list[str]]:
    sizes = itertools.accumulate(map(payloads.size, reversed(answered)))
    return answered[len(answered) - sum(each <= _REMEMBERED_BYTES for each in sizes) :]


def _forget(job: Job, ids: list[str]) -> None:
    gone = set(ids)
    job["answers"] = {key: text for key, text in job["answers"].items() if key not in gone}
    job["answered"] = [each for each in job["answered"] if each[0] not in gone]
