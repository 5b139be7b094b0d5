"""A run's record as a masked file, to commit beside the tests that replay it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from thena_core import ConfigError, Thena
from thena_journal._plugin import Journal
from thena_journal._record import TEXTS, Entry, name_in, with_whole_texts

VERSION = 1

# The fields of entries that hold what a user, a model or a tool said.
_CONTENT = ("prompt", "state", "asked", "output", "error", "changes", "answers")


def export(
    app: Thena[Any], run_id: str, path: str | os.PathLike[str], *, journal: Journal | None = None
) -> None:
    """Write a run of the app's journal to a file for `Replay`, masked as the app masks its logs."""
    redact = app.with_options(redact=True).redact
    entries = list(_readable((journal or app.plugin(Journal)).entries(run_id)))
    for entry in entries:
        entry |= {key: masked(entry[key], redact) for key in _CONTENT if key in entry}
    text = json.dumps({"version": VERSION, "entries": entries}, indent=1, ensure_ascii=False)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(f"{text}\n".encode(errors="backslashreplace"))


def _readable(entries: list[Entry]) -> Iterator[Entry]:
    """With texts whole where they change, and without what a replay does not read."""
    last: dict[tuple[str, str], str] = {}
    kinds: dict[str, str] = {}
    for entry in with_whole_texts(entries):
        if "attempt" in entry:
            last, entry = {}, {**entry, "attempt": 0}
        elif "start" in entry:
            kinds[entry["start"]] = entry["kind"]
            entry["asked"].pop("digest", None)  # A short secret could be guessed from it.
            speaker = name_in(entry["start"].rpartition("/")[0])
            for field in TEXTS if entry["kind"] == "chat" else ():
                text = entry["asked"][field]
                if text == last.get((speaker, field), ""):
                    del entry["asked"][field]
                last[speaker, field] = text
        elif "end" in entry and not _is_under_a_call(entry["end"], kinds):
            entry.pop("changes", None)
        elif "running" in entry:
            continue
        yield entry


def _is_under_a_call(node: str, kinds: dict[str, str]) -> bool:
    return bool(node) and (
        kinds[node] in ("chat", "tool") or _is_under_a_call(node.rpartition("/")[0], kinds)
    )


def masked(written: Any, redact: Callable[[str], str]) -> Any:
    """Each text is masked whole, and again beside its field's name, which may give it away."""
    if isinstance(written, str):
        return redact(written)
    if isinstance(written, list):
        return [masked(each, redact) for each in written]
    if not isinstance(written, dict):
        return written
    if written.get("$") == "thena.Opaque":  # Signatures and encrypted reasoning.
        return None
    if written.get("$") == "bytes":
        return written
    if "$" in written:
        return {
            key: masked(each, redact) if key == "value" else each for key, each in written.items()
        }
    return {redact(key): _masked_field(key, each, redact) for key, each in written.items()}


def _masked_field(name: str, value: Any, redact: Callable[[str], str]) -> Any:
    value = masked(value, redact)
    try:
        [shown] = json.loads(redact(json.dumps({name: value}, ensure_ascii=False))).values()
    except ValueError:
        return "[hidden]"
    return shown


def read_export(path: Path) -> list[Entry]:
    try:
        stored = json.loads(path.read_bytes())
        version, entries = stored["version"], list(stored["entries"])
    except OSError as error:
        raise ConfigError(f"Cannot read the recording {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ConfigError(f"{path} is not a recording ({error}). Export the run again.") from None
    if version != VERSION:
        raise ConfigError(
            f"The recording {path} has format version {version!r}, and this thena-journal reads "
            f"version {VERSION}. Upgrade thena-journal."
        )
    return entries
