"""Standard input as a prompt, or as the rest of one."""

from __future__ import annotations

import os
import select
import sys
from collections.abc import Callable
from pathlib import Path

from click import UsageError

MAX_CHARACTERS = 30_000_000
_PATIENCE_SECONDS = 2


def whole_prompt(given: str | None, wait: bool | None, note: Callable[[str], None]) -> str | None:
    if given == "-":
        given, wait = None, True
    if sys.stdin is None or not (_has_input(note) if wait is None else wait):
        return given
    piped = read_text(sys.stdin.read).rstrip("\n")
    if not piped.strip():
        return given
    return f"{given}\n\n{piped}" if given else piped


def read_text(read: Callable[[int], str]) -> str:
    """What `sys.stdin.read` or `sys.stdin.readline` gives, as UTF-8 text with plain line ends."""
    if sys.stdin.encoding != "utf-8-sig":
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)  # type: ignore[union-attr]
    try:
        text = read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError("Standard input is not UTF-8 text. Convert it, as `iconv -t UTF-8` does.")
    if len(text) > MAX_CHARACTERS:
        raise UsageError(
            f"Standard input is over {MAX_CHARACTERS:,} characters. Send a part of it."
        )
    return text


def _has_input(note: Callable[[str], None]) -> bool:
    if sys.stdin.isatty():
        return False
    if sys.platform == "win32" or select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
        return True
    if sys.stderr.isatty() or _comes_from_a_pipeline():
        note("thena: Waiting for standard input. To go without it, pass --no-stdin.")
        return True
    note("thena: Going on without standard input, which is silent. To wait for it, pass --stdin.")
    return False


def _comes_from_a_pipeline() -> bool:
    """A shell keeps no end of `a | b`, while a parent that merely left its input open has one."""
    try:
        ours = os.readlink("/proc/self/fd/0")
        held = [os.readlink(each) for each in Path(f"/proc/{os.getppid()}/fd").iterdir()]
    except OSError:
        return False
    return ours.startswith("pipe:") and ours not in held
