"""The files of one run. A run that is reported again gains a part, and loses none."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from thena_report import _disk, _document, _folders, _pages

PAGE, DATA = "index.html", "report.json"


def add(
    folder: Path, names: Sequence[str], run_id: str, part: _document.Part, *, ignored_by_git: bool
) -> None:
    encoded = _document.encode(part)
    if not os.path.lexists(folder):
        files = dict(_files(names, run_id, encoded))
        if not ignored_by_git:
            files[".gitignore"] = _folders.GITIGNORE
        if _create(folder, files):
            return
    if folder.is_symlink():
        raise OSError(f"{folder} is a link, and a report is never written outside its folder.")
    with _disk.locked(folder / ".lock"):
        earlier = _earlier_parts(folder, run_id)
        for name, data in _files(names, run_id, earlier + b",\n" + encoded if earlier else encoded):
            _disk.replace(folder / name, data)


def _files(names: Sequence[str], run_id: str, parts: bytes) -> Iterator[tuple[str, bytes]]:
    document = _document.document(run_id, parts)
    for name in names:
        yield name, _pages.run_page(document) if name == PAGE else document


def _create(folder: Path, files: dict[str, bytes]) -> bool:
    """The folder appears whole, with no lock. False when another writer came first."""
    draft = _disk.draft_beside(folder)
    draft.mkdir(0o700)
    try:
        for name, data in files.items():
            _disk.create(draft / name, data)
        draft.rename(folder)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not os.path.lexists(folder):
            raise
        return False
    return True


def _earlier_parts(folder: Path, run_id: str) -> bytes:
    """From the fuller file: one falls behind after a crash, or a change of format."""
    found = [b""]
    for path in (folder / PAGE, folder / DATA):
        if (file := _disk.read(path)) is None:
            continue
        if parts := _document.parts_in(file, run_id):
            found.append(parts)
        else:  # Edited, or of another version.
            path.rename(path.with_stem(f"{path.stem}-kept-{os.urandom(4).hex()}"))
    return max(found, key=len)
