"""How a run ended, for a program and for a person."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

import attrs

from thena_cli._failures import Masker
from thena_core import ConversionError, Pending, Usage, to_json


@attrs.define(kw_only=True)
class Outcome:
    """The fields are those of `--json`. A `Result` would not do: most errors come with none."""

    status: str = "failed"
    output: Any = None
    partial: Any = None
    reason: str | None = None
    error: str | None = None
    pending: tuple[Pending, ...] = ()
    usage: Usage | None = None
    run_id: str | None = None
    report: str | None = None

    def as_json(self) -> str:
        pending = [attrs.evolve(each, info=writable(each.info)) for each in self.pending]
        fields = attrs.asdict(self, recurse=False)
        return to_json(fields | {"partial": writable(self.partial), "pending": pending}) + "\n"

    def explanation(self, masker: Masker, *, is_recorded: bool) -> Iterator[str]:
        if self.error:
            yield f"thena: {self.error}"
        elif self.status == "stopped":
            yield f"thena: Stopped: {self.reason}"
        elif self.status == "cancelled":
            yield "thena: Cancelled."
        elif self.status == "paused":
            yield "thena: Paused. These wait for an answer:"
            for each in self.pending:
                arguments = masker.masked(to_json(each.arguments)) if each.arguments else None
                info = None if each.info is None else masker.shown(to_json(writable(each.info)))
                yield " ".join(filter(None, [f"- {each.id}:", each.tool, arguments, info]))
            if not is_recorded:
                yield "No journal recorded this run. To be able to resume one, --set journal=true."
                return
            answers = " ".join(f"--answer {shlex.quote(f'{p.id}=VALUE')}" for p in self.pending)
            yield f"Resume with `thena run` and: --run-id {shlex.quote(str(self.run_id))} {answers}"
            if any(each.tool for each in self.pending):
                yield "To approve a call VALUE is true, and to refuse it false or a reason."


def answer_text(output: object) -> str:
    if output is None:
        return ""
    return output if isinstance(output, str) else to_json(output) + "\n"


def writable(value: object) -> object:
    """What is beside the answer must not keep the rest from being printed."""
    try:
        to_json(value)
    except ConversionError:
        return f"<{type(value).__name__}>"
    return value
