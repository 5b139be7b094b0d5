"""What a worker tells Temporal about a run. Everything that leaves the worker passes here."""

from __future__ import annotations

import gc
import itertools
import re
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import attrs

from thena_core import ConfigError, ProviderError, Result, ThenaError, to_json
from thena_journal import JournalError, MismatchError
from thena_temporal._payloads import MAX_BYTES, Failure, Outcome, Question, ended, size

_MAX_MESSAGE = 2000
_MAX_FRAMES = 8
_SHORTEST_SECRET = 6
_MAX_PARTS_OF_DATA = 20_000  # It may hold a pool or a client, which lead on to everything.
_WORD = re.compile(r"[A-Za-z_-]+")
_SCALARS = (str, bytes, int, float, type(None))


def is_transient(error: BaseException) -> bool:
    return isinstance(error, JournalError) or (isinstance(error, ProviderError) and error.retryable)


@attrs.define(eq=False, repr=False)
class Reporter:
    redact: Callable[[str], str]
    with_state: bool
    data: object = None

    def of_result(self, result: Result[Any]) -> Outcome:
        outcome = ended(result.status, result.reason) | {"usage": to_json(result.usage)}
        if result.status in ("stopped", "failed"):
            outcome["reason"] = self.masked(result.reason or "")
        if result.status in ("done", "stopped"):
            outcome["output"] = self._written(result.partial, "output")
        outcome["questions"] = [
            Question(id=each.id, pending=self._written(each, "question")) for each in result.pending
        ]
        if (taken := size(outcome)) > MAX_BYTES:
            raise ConfigError(
                f"The run is {result.status}, but its output or its questions take {taken:,} "
                f"bytes, and {MAX_BYTES:,} can go through Temporal. Return a reference in their "
                "place. This run is in the journal, where app.run(run_id=...) gives its result."
            )
        if not self.with_state:
            outcome["left_out"] = "start the run with with_state=True to get it."
        elif taken + size(state := result.state.to_json()) > MAX_BYTES:
            outcome["left_out"] = (
                f"it is over the {MAX_BYTES:,} bytes that can go through Temporal. It is in the "
                "journal, where app.run(run_id=...) gives it."
            )
        else:
            outcome["state"] = state
        return outcome

    def of_error(self, error: BaseException, result: Result[Any] | None) -> Outcome:
        """With neither the error's chain nor lines of source, which can hold keys."""
        frames = traceback.extract_tb(error.__traceback__)[-_MAX_FRAMES:]
        failure = Failure(
            kinds=[
                each.__name__
                for each in type(error).__mro__
                if issubclass(each, ThenaError) or each is type(error)
            ],
            message=self.masked(str(error)),
            frames="\n".join(f"  {each.filename}:{each.lineno} in {each.name}" for each in frames),
        )
        if isinstance(error, ProviderError):
            failure["fields"] = {"status": error.status, "retryable": error.retryable}
        elif isinstance(error, MismatchError):
            failure["fields"] = {"node": getattr(error, "node", "")}
        outcome = ended("failed", None)
        if result:
            outcome = self.of_result(attrs.evolve(result, status="failed", pending=()))
        return outcome | {"reason": type(error).__name__, "failure": failure}

    def masked(self, text: str) -> str:
        """Also without the texts in `data`, which the redactor does not know."""
        parts = itertools.islice(_parts(self.data), _MAX_PARTS_OF_DATA)
        texts = {each for each in parts if type(each) is str and len(each) >= _SHORTEST_SECRET}
        # A word such as "password" goes last, as the redactor finds a key by it.
        words = set(filter(_WORD.fullmatch, texts))
        text = _without(words, self.redact(_without(texts - words, text)))
        return text[:_MAX_MESSAGE].encode(errors="backslashreplace").decode()

    def _written(self, value: object, what: str) -> str:
        if not isinstance(self.data, _SCALARS) and any(each is self.data for each in _parts(value)):
            raise ConfigError(
                f"The run's {what} holds ctx.data, which must not go through Temporal. "
                "Copy out only what the caller needs."
            )
        return to_json(value)


def _without(secrets: set[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[data]").replace(repr(secret)[1:-1], "[data]")
    return text


def _parts(whole: object) -> Iterator[object]:
    """The value and all that it holds, the nearest first, without running any of its code."""
    waiting, seen = deque([whole]), {id(whole)}
    while waiting:
        yield (value := waiting.popleft())
        if isinstance(value, ModuleType) or callable(value):
            continue
        for part in value.values() if type(value) is dict else gc.get_referents(value):
            if id(part) not in seen:
                seen.add(id(part))
                waiting.append(part)
