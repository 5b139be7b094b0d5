"""Starts, awaits, answers and cancels runs, from any process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypedDict, Unpack

import attrs
from temporalio import client as temporal
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from typing_extensions import TypeForm, TypeVar

from thena_core import ConfigError, Result, State, to_json
from thena_journal import MismatchError
from thena_temporal import _payloads as payloads
from thena_temporal._payloads import Job, Outcome
from thena_temporal._results import result_of
from thena_temporal._workflow import REFUSED, REPEATED, unknown_among

T = TypeVar("T", default=Any)
Handle = temporal.WorkflowHandle[Any, Outcome]

_MAX_NAME = 200  # Temporal's SQL stores take workflow ids of up to 255 characters.


class Arguments(TypedDict, total=False):
    run_id: str | None
    state: State | Mapping[str, Any] | None
    data_ref: str | int | None
    with_state: bool
    resume: bool


@attrs.frozen(eq=False)
class Runs:
    """The runs of the workers on `task_queue`. It needs neither their apps nor their journal.

    A run is tried `max_attempts` times between two pauses. A worker that has been silent for
    `heartbeat_timeout` seconds is taken for dead.
    """

    client: temporal.Client
    task_queue: str
    max_attempts: int = attrs.field(default=10, kw_only=True)
    heartbeat_timeout: float = attrs.field(default=5, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if type(self.max_attempts) is not int or not 1 <= self.max_attempts <= 10**6:
            raise ConfigError("max_attempts must be a whole number from 1 to a million.")
        timeout = self.heartbeat_timeout
        if not (isinstance(timeout, int | float) and 1 <= timeout <= 86400):
            raise ConfigError("heartbeat_timeout must be a number of seconds from 1 to 86400.")

    async def run(
        self,
        app: str,
        prompt: object = None,
        *,
        output: TypeForm[T] | None = None,
        **arguments: Unpack[Arguments],
    ) -> Result[T]:
        """`start`, and then `result`."""
        return await self.result(await self.start(app, prompt, **arguments), output=output)

    async def start(
        self,
        app: str,
        prompt: object = None,
        *,
        run_id: str | None = None,
        state: State | Mapping[str, Any] | None = None,
        data_ref: str | int | None = None,
        with_state: bool = False,
        resume: bool = False,
    ) -> str:
        """Hand a run to Temporal, and give its id. For a known id it does nothing.

        `data_ref` goes to the worker's `data` function. `with_state` lets the conversation come
        back, through Temporal's history. `resume` lets a run that has ended go on.
        """
        run_id = os.urandom(16).hex() if run_id is None else run_id
        _check_name("app", app)
        if data_ref is not None and type(data_ref) is not int:
            _check_name("data_ref", data_ref)
        given = payloads.write_given(prompt, state)
        if (size := payloads.size(given)) > payloads.MAX_BYTES:
            raise ConfigError(
                f"The prompt and the state take {size:,} bytes, and {payloads.MAX_BYTES:,} can go "
                "through Temporal. Send a reference, and let a step or a tool load the content."
            )
        job = Job(
            version=payloads.VERSION,
            app=app,
            run_id=run_id,
            data_ref=data_ref,
            with_state=with_state,
            max_attempts=self.max_attempts,
            heartbeat_timeout=self.heartbeat_timeout,
            digest=payloads.digest(to_json([app, data_ref]), *given.values()),
            given=given,
            pause=None,
            waiting=False,
            answers={},
            answered=[],
        )
        try:
            await self._launch(job, again=False)
        except WorkflowAlreadyStartedError:
            first = await anext(self._handle(run_id).fetch_history_events())
            known = await self._job(first, run_id)
            if known["digest"] != job["digest"]:
                error = MismatchError(
                    f"The run {run_id!r} began with another app, prompt, state or data_ref. "
                    "Use a new run_id, or result(run_id) to wait for that run."
                )
                error.node = known["app"]
                raise error from None
            if resume:
                await self._launch(job, again=True)
        return run_id

    async def result(self, run_id: str, *, output: TypeForm[T] | None = None) -> Result[T]:
        """Wait until the run ends or pauses. To stop waiting does not cancel the run.

        The output is plain JSON data, unless `output` names its type.
        """
        with _known(run_id):
            outcome = await self._outcome(run_id)
        return result_of(run_id, outcome, output or Any)

    async def answer(self, run_id: str, answers: Mapping[str, Any]) -> None:
        """Answer some or all of what is pending. It returns once the run has them safe."""
        if not (isinstance(answers, Mapping) and {*map(type, answers)} == {str}):
            raise ConfigError("Give answers by id, as in {result.pending[0].id: True}.")
        written = {key: to_json(value) for key, value in answers.items()}
        if payloads.size(written) > payloads.MAX_ANSWER_BYTES:
            raise ConfigError(f"Answers can take {payloads.MAX_ANSWER_BYTES:,} bytes at a time.")
        try:
            await self._handle(run_id).execute_update(payloads.UPDATE, written)
        except temporal.WorkflowUpdateFailedError as error:
            kind = getattr(error.cause, "type", None)
            if kind == REFUSED:
                raise ConfigError(str(error.cause).removeprefix(f"{REFUSED}: ")) from None
            if kind != REPEATED:
                raise
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            with _known(run_id):
                outcome = await self._outcome(run_id)
            if unknown_among(written, outcome.get("answered", [])):
                problem = f"is {outcome['status']}, and takes no more answers"
                raise ConfigError(f"The run {run_id!r} {problem}.") from None

    async def cancel(self, run_id: str) -> None:
        """Ask the run to end, also if it is paused. `result` says how it did."""
        with _known(run_id):
            await self._handle(run_id).cancel()

    def _handle(self, run_id: str, execution: str | None = None) -> Handle:
        return self.client.get_workflow_handle(_workflow_id(run_id), run_id=execution)

    async def _launch(self, job: Job, *, again: bool) -> None:
        reuse, conflict = WorkflowIDReusePolicy, WorkflowIDConflictPolicy
        await self.client.start_workflow(
            payloads.WORKFLOW,
            job,
            id=_workflow_id(job["run_id"]),
            task_queue=self.task_queue,
            task_timeout=timedelta(seconds=5),  # How long a dead worker can sit on a decision.
            id_reuse_policy=reuse.ALLOW_DUPLICATE if again else reuse.REJECT_DUPLICATE,
            id_conflict_policy=conflict.USE_EXISTING if again else conflict.FAIL,
        )

    async def _job(self, first: HistoryEvent, run_id: str) -> Job:
        context = WorkflowSerializationContext(
            namespace=self.client.namespace, workflow_id=_workflow_id(run_id)
        )
        stored = first.workflow_execution_started_event_attributes.input.payloads
        job: Job = (await self.client.data_converter.with_context(context).decode(stored))[0]
        if problem := payloads.other_version(job):
            raise ConfigError(problem)
        return job

    async def _outcome(self, run_id: str) -> Outcome:
        """Read from the server alone, so waiting needs no worker and adds nothing to a history."""
        while True:
            described = await self._handle(run_id).describe()
            handle, raw = self._handle(run_id, described.run_id), described.raw_description
            is_busy = raw.pending_activities or raw.workflow_extended_info.cancel_requested
            is_idle = described.close_time is None and not is_busy
            if is_idle and (pause := await self._pause(handle, run_id)):
                return pause
            try:
                outcome = await handle.result(follow_runs=False)
            except temporal.WorkflowContinuedAsNewError:
                continue
            except temporal.WorkflowFailureError as error:
                if not isinstance(cause := error.cause, ApplicationError):
                    return payloads.failed("Terminated", f"Temporal ended the run: {cause}")
                if not cause.details:
                    return payloads.failed(cause.type or "Terminated", cause.message)
                outcome = cause.details[0]
            if problem := payloads.other_version(outcome):
                raise ConfigError(problem)
            return outcome

    async def _pause(self, handle: Handle, run_id: str) -> Outcome | None:
        events = (await handle.fetch_history()).events
        job = await self._job(events[0], run_id)
        accepted = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED
        if not (job["waiting"] and job["pause"]) or accepted in (e.event_type for e in events):
            return None
        # Answers that came along with a rejected one are kept.
        still = [each for each in job["pause"]["questions"] if each["id"] not in job["answers"]]
        return job["pause"] | {"questions": still}


def _workflow_id(run_id: str) -> str:
    _check_name("run_id", run_id)
    return f"thena:{run_id}"


def _check_name(what: str, name: object) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= _MAX_NAME and name.isprintable()):
        raise ConfigError(f"{what} is a name: printable text of 1 to {_MAX_NAME} characters.")


@contextmanager
def _known(run_id: str) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        raise ConfigError(f"Temporal has no run {run_id!r}: {error}") from None
