"""Ctrl-C and SIGTERM: the first one asks, and the second one leaves."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from thena_cli._exits import ExitCode

_CODES = {signal.SIGINT: ExitCode.INTERRUPTED, signal.SIGTERM: ExitCode.TERMINATED}


class Interrupts:
    """Outside `calling`, the first signal is a `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self.received: ExitCode | None = None
        self._cancel: Callable[[], object] | None = None
        for number in _CODES:
            if signal.getsignal(number) is not signal.SIG_IGN:  # As a shell's `&` leaves SIGINT.
                # Not the loop's own handlers: those would wait for a step that blocks it.
                signal.signal(number, self._handle)

    @contextmanager
    def calling(self, cancel: Callable[[], object]) -> Iterator[None]:
        before, self._cancel = self._cancel, cancel
        try:
            yield
        finally:
            self._cancel = before

    def _handle(self, number: int, _: object) -> None:
        code = _CODES[signal.Signals(number)]
        if self.received:
            os._exit(code)
        self.received = code
        if self._cancel is None:
            raise KeyboardInterrupt
        self._cancel()
