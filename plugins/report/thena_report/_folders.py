"""Where reports go: a safe name for each run, in a folder that git leaves alone."""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from thena_report import _disk

GITIGNORE = b"# Thena's reports hold prompts and replies.\n*\n"

# Lower case only, since many file systems take "A" and "a" for one name.
_PLAIN = re.compile(r"[a-z0-9][a-z0-9_-]{0,79}")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9]")


def name_for(run_id: str) -> str:
    """A plain id is its own name. No plain id has a `~`, so none can take another's folder."""
    if _PLAIN.fullmatch(run_id) and not _WINDOWS_DEVICE.fullmatch(run_id):
        return run_id
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", run_id[:48]).strip("-") or "run"
    digest = hashlib.sha256(run_id.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{readable}~{digest[:24]}"


def prepare(root: Path) -> bool:
    """Make sure that `root` exists, and tell whether git ignores all of it."""
    gitignore = root / ".gitignore"
    if (rules := _disk.read(gitignore)) is not None:
        return rules == GITIGNORE
    _disk.make_folders(root)
    with os.scandir(root) as entries:
        if any(entries):  # The user's own files must stay in git's sight.
            return False
    with suppress(FileExistsError):
        _disk.create(gitignore, GITIGNORE)
    return True
