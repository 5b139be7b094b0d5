"""What can go wrong, and the signals that end a run without being failures."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from thena_core._printable import printable

if TYPE_CHECKING:
    from thena_core._types.provider import Reply
    from thena_core._types.result import Result


class ThenaError(Exception):
    """The base of Thena's errors. One that ends a run carries what the run had as `result`."""

    result: Result[Any] | None = None


class ConfigError(ThenaError, ValueError):
    """The program is set up wrongly, so trying again cannot help."""


class ConversionError(ThenaError, ValueError):
    """A value does not fit the type that was asked for."""


class LimitError(ThenaError):
    """An agent or a loop used up its turns, failures or rounds."""


class NoOutputError(ThenaError):
    """`Result.output` was read from a run that did not finish."""


class ProviderError(ThenaError):
    """A model call failed. `retryable` says whether the same request could succeed later."""

    def __init__(self, message: str, *, status: int | None = None, retryable: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.retryable = retryable


class IncompleteReplyError(ProviderError):
    """The model refused, was filtered or ran out of tokens. `reply` holds what did arrive."""

    reply: Reply


class ToolError(ThenaError):
    """Raise it in a tool or a hook to choose the text that the model reads."""


class FatalToolError(ThenaError):
    """Raise it in a tool to end the whole run."""


class Halt(BaseException):
    """Unwinds a run. Like `CancelledError` it is no `Exception`, so error handlers let it by."""


class Stopped(Halt):
    """Raised by `ctx.stop()`, and by whatever tries to start after it."""


class Paused(Halt):
    """Raised by `ctx.pause()`."""


def is_halt(error: BaseException) -> bool:
    # A step's own TaskGroup wraps whatever its tasks raise.
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_halt, error.exceptions))
    return isinstance(error, Halt)


def log_failure(what: str, error: BaseException | None = None) -> None:
    """Report to the logger `thena` a failure that changes no result. It never raises."""
    with suppress(Exception):
        # As text and unchained: handlers may print local variables, and the context of an
        # observer's error can be the run's own, which is not masked.
        trace = traceback.format_exception(error, chain=False) if error else []
        # Indented, so that no line of an error's message can pass for a record of its own.
        lines = [what, *"".join(trace).splitlines()]
        logging.getLogger("thena").error("%s", "\n  ".join(map(printable, lines)))


def suggest(name: object, known: Iterable[str], label: str = "Known") -> str:
    """The end of a message about an unknown name: the nearest one, then all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    nearest = get_close_matches(str(name)[:100], names, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}{label}: {', '.join(names) or 'none'}."


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise ConfigError(f"{name} must be a whole number of 1 or more, not {value!r}.")
