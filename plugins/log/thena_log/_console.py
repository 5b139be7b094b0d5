"""The stream, and what it can show."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from typing import NamedTuple, Protocol, runtime_checkable

_MARKS = "▸✓✗■‖↻·│┆→»…"
_TO_ASCII = str.maketrans(dict(zip(_MARKS, [*">+x#=~-|:", "->", "/", "..."], strict=True)))


@runtime_checkable
class Stream(Protocol):
    def write(self, text: str, /) -> object: ...
    def flush(self) -> object: ...


class Screen(NamedTuple):
    color: bool
    width: int | None


class Console:
    def __init__(self, stream: Stream | None, color: bool | None) -> None:
        self._stream, self._color = stream, color
        self._lock = threading.RLock()
        self._known: tuple[Stream | None, bool] = None, False

    def screen(self) -> Screen:
        stream, width = self._current(), None
        known, is_terminal = self._known
        if stream is not known:  # Asking is a system call.
            is_terminal = hasattr(stream, "isatty") and stream.isatty()
            self._known = stream, is_terminal
        if is_terminal:
            with suppress(AttributeError, OSError):
                width = os.get_terminal_size(stream.fileno()).columns  # type: ignore[attr-defined]
        return Screen(is_terminal if self._color is None else self._color, width)

    def write(self, text: str) -> None:
        """Write whole lines at once, so that no other writer can come between them."""
        stream = self._current()
        encoding = getattr(stream, "encoding", None) or "utf-8"
        try:
            text.encode(encoding)
        except UnicodeEncodeError:
            text = text.translate(_TO_ASCII).encode(encoding, "backslashreplace").decode(encoding)
        with self._lock:
            stream.write(text + "\n")
            stream.flush()

    def _current(self) -> Stream:
        return sys.stderr if self._stream is None else self._stream
