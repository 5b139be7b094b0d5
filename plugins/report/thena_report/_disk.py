"""File operations that are private to the owner, and leave nothing half done."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def read(path: Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return None


def make_folders(folder: Path) -> None:
    """`mkdir(parents=True)` would leave the parents open to others."""
    for each in (*reversed(folder.parents), folder):
        if not each.is_dir():
            each.mkdir(0o700, exist_ok=True)


def create(path: Path, data: bytes) -> None:
    with open(path, "xb", buffering=0, opener=_private) as file:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]


def replace(path: Path, data: bytes) -> None:
    draft = draft_beside(path)
    try:
        create(draft, data)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def draft_beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(8).hex()}.tmp")


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    """Against other threads and processes. The system frees the lock when its holder dies."""
    # Not filelock: importing it adds an audit hook to the host's process.
    with open(lock, "ab", buffering=0, opener=_private) as file:
        _set_lock(file.fileno(), held=True)
        try:
            yield
        finally:  # Closing is not enough, once a forked child has the file open too.
            _set_lock(file.fileno(), held=False)


def _set_lock(descriptor: int, *, held: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_LOCK if held else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX if held else fcntl.LOCK_UN)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
