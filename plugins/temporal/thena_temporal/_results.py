"""From a stored outcome to the `Result` or the error that `app.run` would have given."""

from __future__ import annotations

from typing import Any, NoReturn, cast

import thena_core
from thena_core import ConfigError, Pending, Result, State, ThenaError, Usage, from_json
from thena_journal import JournalError, MismatchError
from thena_temporal._payloads import Failure, Outcome

_ERRORS: dict[str, type[ThenaError]] = {
    each.__name__: each
    for each in (
        ConfigError,
        JournalError,
        MismatchError,
        thena_core.ConversionError,
        thena_core.FatalToolError,
        thena_core.LimitError,
        thena_core.ProviderError,
    )
}
_UNKNOWN_USAGE = Usage(
    input_tokens=None,
    cached_tokens=None,
    cache_write_tokens=None,
    output_tokens=None,
    cost_usd=None,
)


class RunError(ThenaError):
    """The run failed with an exception that is not Thena's. `kind` is the name of its class.

    `kind` is `"WorkerLost"` if its workers kept dying, and `"Terminated"` if Temporal ended it.
    """

    kind: str


class _LeftOut(State):
    """Raises when it is used. An empty state would silently begin the conversation anew."""

    def __init__(self, why: str) -> None:
        self._why = why

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ConfigError(f"This result has no state: {self._why}")

    def __repr__(self) -> str:
        return "<State left out>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _LeftOut)


def result_of(run_id: str, outcome: Outcome, output: Any) -> Result[Any]:
    """Raises if the run failed."""
    status = outcome["status"]
    result: Result[Any] = Result(
        status=cast(Any, status),
        reason=outcome["reason"],
        partial=from_json(outcome.get("output", "null"), output if status == "done" else Any),
        state=State.from_json(outcome["state"])
        if "state" in outcome
        else _LeftOut(outcome.get("left_out", "no worker reported one.")),
        usage=from_json(outcome["usage"], Usage) if "usage" in outcome else _UNKNOWN_USAGE,
        pending=tuple(from_json(each["pending"], Pending) for each in outcome.get("questions", ())),
        run_id=run_id,
    )
    if "failure" not in outcome:
        return result
    error = _error(outcome["failure"])
    error.result = result
    raise error


def _error(failure: Failure) -> ThenaError:
    kinds = failure["kinds"]
    if known := next((_ERRORS[kind] for kind in kinds if kind in _ERRORS), None):
        error = known(failure["message"])
        vars(error).update(failure.get("fields", {}))
        return error
    error = RunError(f"{kinds[0]}: {failure['message']}")
    error.kind = kinds[0]
    if frames := failure.get("frames"):
        error.add_note(f"Raised on the worker, at:\n{frames}")
    return error
