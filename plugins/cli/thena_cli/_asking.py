"""Puts the questions of `ctx.ask` to the person at the terminal, if there is one."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import click

from thena_cli._outcome import writable
from thena_core import Pending, hookimpl, printable, to_json

_MEANINGS = {"y": True, "yes": True, "n": False, "no": False, "": None}
_LONGEST_LINE = 65536


class Asker:
    order = 1000  # An app's own way of answering comes first.

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self.turn = asyncio.Lock()
        """Held while a question is on the screen."""

    @hookimpl
    async def thena_ask(self, question: Pending) -> object:
        if not _somebody_is_there():
            return None
        await asyncio.sleep(0)  # Lets the progress so far come before the question.
        async with self.turn:
            # Whole and unmasked: nobody can approve what they cannot see.
            call = question.tool and f"{question.tool} {to_json(question.arguments)}"
            info = question.info
            words = info if info is None or isinstance(info, str) else to_json(writable(info))
            for line in filter(None, [call, words]) if call or words else [question.id]:
                self._note(f"? {printable(line, strict=True)}")
            typed = await _read_line("y, n, other text, or Enter to pause: ")
        return _MEANINGS.get(typed.lower(), typed)


def _somebody_is_there() -> bool:
    if sys.platform == "win32" or not sys.stderr.isatty():
        return False
    with suppress(OSError):  # It is not the controlling terminal, and has no foreground.
        return os.tcgetpgrp(2) == os.getpgrp()
    return True


async def _read_line(prompt: str) -> str:
    """From the terminal itself, since standard input may have been a pipe."""
    import termios

    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    terminal, line = os.open(os.ttyname(2), os.O_RDONLY | os.O_NOCTTY), b""
    try:
        termios.tcflush(terminal, termios.TCIFLUSH)  # What was typed ahead answers nothing.
        click.echo(prompt, nl=False, err=True)
        loop.add_reader(terminal, ready.set)
        await ready.wait()
        line = os.read(terminal, _LONGEST_LINE)
    finally:
        loop.remove_reader(terminal)
        os.close(terminal)
        if not line.endswith(b"\n"):
            click.echo(err=True)
    return line.decode(sys.stderr.encoding, "replace").strip()
