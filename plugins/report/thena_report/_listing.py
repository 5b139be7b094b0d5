"""`<dir>/index.html`: a fixed page, and after it one appended line of JSON for each report."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from thena_report import _disk, _document, _pages

_SIGNATURE = b"<!doctype html><!-- Thena's list of runs -->"
_SUMMARY = ("id", "name", "time", "duration", "status", "usage")
_PROMPT_CHARACTERS = 160


def add(root: Path, link: str, run_id: str, part: _document.Part) -> None:
    top = part["nodes"][0]
    entry = {"run_id": run_id, "link": link, **{key: top[key] for key in _SUMMARY}}
    if isinstance(prompt := top["content"].get("prompt"), str):
        entry["prompt"] = prompt[:_PROMPT_CHARACTERS]
    # The break comes first, so that it also ends a line that a crash has torn.
    line = b"\n" + _document.encode(entry)
    page = root / "index.html"
    try:
        _append(page, line)
    except FileNotFoundError:
        _create(page)
        _append(page, line)


def _create(page: Path) -> None:
    lock = page.with_name(".index.lock")
    with _disk.locked(lock):
        if not page.exists():
            _disk.replace(page, _SIGNATURE + _pages.list_page())
    with suppress(OSError):  # Once the page exists, the lock guards nothing.
        lock.unlink()


def _append(page: Path, line: bytes) -> None:
    with open(page, "r+b", buffering=0, opener=_appending) as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            raise OSError(f"{page} is not Thena's list of runs. Move it, or choose another dir.")
        if file.write(line) != len(line):  # One write, which other writers cannot split.
            raise OSError(f"There is no room to list the run in {page}.")


def _appending(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_APPEND)
