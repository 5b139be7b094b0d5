"""Where an agent's system prompt comes from."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path

from thena_core._errors import ConfigError
from thena_core._types.state import State

MAX_BYTES = 10_000_000

# One word, or something that starts like a path and so may hold spaces.
_FILE_NAME = re.compile(r"(\S+|(\.{0,2}[/\\]|~/|[A-Za-z]:\\)[^\n]*)\.(md|markdown)", re.IGNORECASE)
_CLOCK_TICK = 0.05


class MarkdownFile:
    """A file's text, read again when the file changes."""

    def __init__(self, path: os.PathLike[str]) -> None:
        self._path = str(Path(path).expanduser().absolute())
        self._cached: tuple[object, str] = (None, "")
        self.text()

    def text(self) -> str:
        try:
            status = os.stat(self._path)
            stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
            if stamp == self._cached[0]:
                return self._cached[1]
            if status.st_size > MAX_BYTES:
                raise ConfigError(f"The instructions in {self._path} are over {MAX_BYTES:,} bytes.")
            text = Path(self._path).read_text(encoding="utf-8-sig")
        except OSError as error:
            raise ConfigError(
                f"Cannot read the instructions in {self._path}: {error.strerror}. For a file "
                'beside your program, write Path(__file__).parent / "name.md".'
            ) from None
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise ConfigError(f"{self._path} is not UTF-8 text. Save it as UTF-8.")
        if not text.strip():
            raise ConfigError(f"{self._path} is empty. Write the instructions, or pass none.")
        # A second edit within one tick of the file system's clock would leave the same stamp.
        settled = abs(time.time() - status.st_ctime) > _CLOCK_TICK
        self._cached = (stamp if settled else None, text)
        return text


def check_text(text: object) -> str:
    if not isinstance(text, str):
        raise ConfigError(
            "instructions must be text, a Path, or a function of the context that gives one of "
            f"those, not a {type(text).__name__}."
        )
    if len(text) < 300 and _FILE_NAME.fullmatch(text.strip()):
        raise ConfigError(
            f"instructions={text!r} would send that name as the prompt. "
            f"To read the file, pass Path({text!r})."
        )
    return text


def system_prompt(instructions: str, state: State, answer_format: str) -> str:
    """What changes least comes first, for the sake of prompt caches."""
    sections = [instructions, answer_format]
    for title, items in (("Tasks", state.tasks), ("Memory", state.memory)):
        if items:
            # Indented, so that an item of several lines cannot pass for a new section.
            lines = ("- " + "\n  ".join(str(item).splitlines()) for item in items)
            sections.append("\n".join([f"## {title}", *lines]))
    return "\n\n".join(filter(None, sections))
