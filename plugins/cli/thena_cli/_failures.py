"""Errors as a person reads them: on one line, masked, and at a place in their own code."""

from __future__ import annotations

import json
import os
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from thena_core import Thena, ThenaError

_HIDDEN = "[hidden]"  # What `app.redact` gives when nothing can mask.
_LONGEST_MESSAGE = 2000
# Python makes these messages from the names in a program, and not from its data.
_ABOUT_CODE = (SyntaxError, ImportError, NameError, AttributeError)


class Masker:
    def __init__(self) -> None:
        self.secrets: list[str] = []
        self.redact: Callable[[str], str] = _redact_as_a_new_app_would

    def masked(self, text: str) -> str | None:
        """`None` when no redactor is on."""
        masked = self.redact(self.without_secrets(text))
        return None if masked == _HIDDEN else masked

    def shown(self, text: str) -> str:
        """For words that were written for this reader, and so show with no redactor too."""
        return self.masked(text) or self.without_secrets(text)

    def without_secrets(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            for form in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]):
                text = text.replace(form, "[REDACTED]")
        return text


async def no_step(ctx: object) -> None:
    """For an app that is made only for its plugins."""


def _redact_as_a_new_app_would(text: str) -> str:
    with suppress(Exception, SystemExit):  # A redactor may be what is broken.
        return Thena(no_step).redact(text)
    return _HIDDEN


def describe(error: BaseException, masker: Masker, *, asked: bool) -> str:
    """`asked` is whether the reader wants the message even if nothing can mask it."""
    while isinstance(error, BaseExceptionGroup):  # A task group's own message says nothing.
        error = error.exceptions[0]
    if isinstance(error, click.ClickException):
        return masker.without_secrets(error.format_message())
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    message: str | None
    if asked or isinstance(error, (ThenaError, SystemExit, *_ABOUT_CODE)) or not text:
        message = masker.shown(text or "")
    elif (message := masker.masked(text)) is None:
        message = "no redactor is on to mask its message, which --traceback shows"
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "..."
    line = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return f"{line} ({place})" if (place := _place(error)) else line


def full_traceback(error: BaseException, masker: Masker) -> str:
    """From the user's first line on, if it has one."""
    start = error.__traceback__
    while start and not _is_the_users(start.tb_frame.f_code.co_filename):
        start = start.tb_next
    lines = traceback.format_exception(type(error), error, start or error.__traceback__)
    return masker.shown("".join(lines)).rstrip()


def _place(error: BaseException) -> str | None:
    """The last line of the user's own code that the error passed through."""
    places = [(at.f_code.co_filename, line) for at, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 1))
    own = [f"{short_path(Path(file))}:{line}" for file, line in places if _is_the_users(file)]
    return own[-1] if own else None


def _is_the_users(file: str) -> bool:
    libraries = (sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
    # Thena and its plugins may be installed in place, from a clone.
    in_thena = any(folder.startswith("thena_") for folder in Path(file).parent.parts[-2:])
    return not (in_thena or file.startswith(("<", *libraries)))


def short_path(path: Path) -> Path:
    try:
        return path.relative_to(Path.cwd())
    except (ValueError, OSError):
        return path
