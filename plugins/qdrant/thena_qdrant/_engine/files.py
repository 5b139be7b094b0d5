"""File operations that must hold through a crash, or keep a sparse file small."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

_BLOCK = 2**18
_ZEROS = bytes(_BLOCK)


def write_json(path: Path, value: object) -> None:
    """A reader finds the old content or the new, never a part."""
    draft = path.with_suffix(".new")
    with draft.open("w", encoding="utf-8") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    move(draft, path)


def move(source: Path, target: Path) -> None:
    source.replace(target)
    if os.name == "posix":
        _sync(target.parent, os.O_RDONLY)


def copy_tree(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=_copy_with_holes)


def sync_tree(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            _sync(path, os.O_RDWR)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy_with_holes(source: str, target: str) -> None:
    """The engine reserves its files in steps of 32 MB, most of which is never written."""
    with open(source, "rb") as original, open(target, "wb") as copy:
        while block := original.read(_BLOCK):
            if block == _ZEROS:
                copy.seek(_BLOCK, os.SEEK_CUR)
            else:
                copy.write(block)
        copy.truncate()
