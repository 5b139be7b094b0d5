"""The two streams: one for the answer and nothing else, and one for people."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import click

from thena_core import printable


def harmless(text: str) -> str:
    """For a terminal. Carriage returns are dropped, as most only come with a line's end."""
    return printable(text.replace("\r", ""), keep="\n\t")


def one_line(text: str) -> str:
    return harmless(" ".join(filter(None, map(str.strip, text.splitlines()))))


class Console:
    """Takes standard output for itself, for the rest of the process.

    Whatever else writes there, be it `print`, a C library, a child process or an `atexit`
    function, lands on standard error.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        self._descriptor = os.dup(1)
        os.dup2(2, 1)
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        self.is_terminal = os.isatty(self._descriptor)
        self.is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self.failure: OSError | None = None
        self.on_failure: Callable[[], object] = lambda: None
        self._mid_line = self._closed = False
        # A reader that is slow, such as a pager, must not stall the run and its timeouts.
        self._writer = ThreadPoolExecutor(1, "thena-output")

    def write(self, text: str) -> None:
        if not text:
            return
        self._mid_line = not text.endswith("\n")
        if self.is_terminal:
            self._send(harmless(text).encode(sys.stdout.encoding, "backslashreplace"))
        else:
            self._writer.submit(self._send, text.encode(errors="backslashreplace"))

    def end_line(self) -> None:
        if self._mid_line:
            self.write("\n")

    def note(self, text: str, *, dim: bool = False) -> None:
        """One line on standard error."""
        line = click.style(one_line(text), dim=True) if dim else one_line(text)
        if self.is_terminal:
            self.end_line()
        elif self._mid_line and not self.is_file and sys.stderr.isatty():
            line, self._mid_line = "\n" + line, False  # As after `| tee`, which shows the answer.
        with suppress(OSError):
            click.echo(line, err=True)

    def drain(self) -> None:
        if self.is_terminal:
            self.end_line()
        else:
            self._writer.submit(lambda: None).result()

    def close(self) -> None:
        """Let the reader see the end, even though the process may stay."""
        if not self._closed:
            self.drain()
            self._closed = True
            os.close(self._descriptor)

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest and not (self.failure or self._closed):
                rest = rest[os.write(self._descriptor, rest) :]
        except OSError as error:
            self.failure = error
            self.on_failure()
