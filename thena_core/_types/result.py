"""How a run ended."""

from __future__ import annotations

from typing import Any, Generic, Literal

import attrs
from typing_extensions import TypeVar

from thena_core._errors import NoOutputError
from thena_core._types.state import State
from thena_core._types.usage import Usage

Output_co = TypeVar("Output_co", covariant=True, default=Any)
Status = Literal["done", "stopped", "paused", "cancelled", "failed"]


@attrs.frozen(kw_only=True)
class Pending:
    """A question that paused the run. `tool` and `arguments` are `None` outside a tool call."""

    id: str
    tool: str | None
    arguments: dict[str, Any] | None
    info: Any


@attrs.frozen(kw_only=True, slots=False)
class Result(Generic[Output_co]):
    """`partial` is the last output that a step gave, however the run ended."""

    status: Status
    reason: str | None
    partial: Any
    state: State = attrs.field(repr=False)
    usage: Usage
    pending: tuple[Pending, ...]
    run_id: str

    @property
    def output(self) -> Output_co:
        """The answer. It raises unless the run is done, so half a run is never taken for one."""
        if self.status != "done":
            error = NoOutputError(
                f"The run has no output: its status is {self.status!r} ({self.reason}). "
                "Check result.status first; result.partial holds the output so far."
            )
            error.result = self
            raise error
        output: Output_co = self.partial
        return output
