"""A run's record as a masked file, to commit beside the tests that replay it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import attrs

from thena_core import (
    ConfigError,
    Reply,
    State,
    Thena,
    ToolResult,
    Usage,
    convert,
    from_json,
    to_json,
)
from thena_journal._masking import masked, masked_change
from thena_journal._plugin import Journal
from thena_journal._record import TEXTS, Entry, Noted, Record, name_in, with_whole_texts
from thena_journal._values.codec import Codec

VERSION = 1

# The fields of entries that hold what a user, a model or a tool said.
_CONTENT = ("prompt", "state", "asked", "output", "error")
_TYPES: dict[str, type] = {"start": str, "kind": str, "version": int, "at": int}
_TYPES |= {"asked": dict, "state": dict, "answers": dict}
_RESULTS = {"chat": Reply, "tool": ToolResult}
_STATE = attrs.fields_dict(State).keys()


def export(
    app: Thena[Any], run_id: str, path: str | os.PathLike[str], *, journal: Journal | None = None
) -> None:
    """Write a run of the app's journal to a file for `Replay`, masked as the app masks its logs."""
    redact = app.with_options(redact=True).redact
    entries = list(_readable((journal or app.plugin(Journal)).entries(run_id)))
    for entry in entries:
        entry |= {key: masked(entry[key], redact) for key in _CONTENT if key in entry}
        for change in entry.get("changes", ()):
            change[2] = masked_change(change[2], redact)
        if "answers" in entry:
            entry["answers"] = {key: masked(each, redact) for key, each in entry["answers"].items()}
    text = json.dumps({"version": VERSION, "entries": entries}, indent=1, ensure_ascii=False)
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(f"{text}\n".encode(errors="backslashreplace"))
    except OSError as error:
        raise ConfigError(f"Cannot write the recording {path}: {error.strerror}.") from None


def _readable(entries: list[Entry]) -> Iterator[Entry]:
    """With texts whole where they change, and without what a replay does not read.

    That includes hashes, in `digest` and in the ids of questions, as they give short secrets away.
    """
    last: dict[tuple[str, str], str] = {}
    nodes = Record(entries).nodes
    for entry in with_whole_texts(entries):
        if "attempt" in entry:
            last, entry = {}, {**entry, "attempt": 0}
        elif "start" in entry:
            entry["asked"].pop("digest", None)
            speaker = name_in(entry["start"].rpartition("/")[0])
            for field in TEXTS if entry["kind"] == "chat" else ():
                text = entry["asked"][field]
                if text == last.get((speaker, field), ""):
                    del entry["asked"][field]
                last[speaker, field] = text
        elif "end" in entry and not _is_in(nodes[entry["end"]], _is_a_chat_or_tool):
            entry.pop("changes", None)
        elif "answers" in entry:
            entry["answers"] = {
                question: answer
                for question, answer in entry["answers"].items()
                if not _is_in(nodes.get(question.rpartition("?")[0]), attrgetter("is_a_call"))
            }
        elif "left" in entry:
            entry["pending"] = []
        if "running" not in entry and entry.get("answers") != {}:
            yield entry


def _is_a_chat_or_tool(noted: Noted) -> bool:
    return noted.kind in ("chat", "tool")


def _is_in(noted: Noted | None, fits: Callable[[Noted], bool]) -> bool:
    return noted is not None and (fits(noted) or _is_in(noted.parent, fits))


def read_export(path: Path) -> Record:
    try:
        stored = json.loads(path.read_bytes())
        if (version := _checked(stored)["version"]) != VERSION:
            raise ConfigError(
                f"The recording {path} has format version {version!r}, and this thena-journal "
                f"reads version {VERSION}. Upgrade thena-journal."
            )
        record = Record(with_whole_texts(map(_checked, stored["entries"])))
        if not (record.root and record.beginning and "state" in record.beginning):
            raise ValueError("it has no beginning")
        for noted in record.root.walk():
            if noted.kind in _RESULTS and noted.end and "output" in noted.end:
                _check_type(noted.end["output"], _RESULTS[noted.kind])
    except ConfigError:
        raise
    except OSError as error:
        raise ConfigError(f"Cannot read the recording {path}: {error.strerror}.") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ConfigError(f"{path} is not a recording ({cause}). Export the run again.") from None
    return record


def _checked(entry: Entry) -> Entry:
    for key, kind in _TYPES.items():
        if key in entry and not isinstance(entry[key], kind):
            raise ValueError(f"`{key}` must be {kind.__name__}, not {type(entry[key]).__name__}")
    if "end" in entry and not (entry.keys() & {"output", "error"} and "at" in entry):
        raise ValueError(f"the end of {entry['end']} is incomplete")
    if "state" in entry:
        if "prompt" not in entry or entry["state"].keys() != _STATE:
            raise ValueError("its beginning is incomplete")
        _check_type(entry["state"], State)
    convert(entry.get("changes", []), list[tuple[int, str, list[list[Any]]]], "changes")
    convert(entry.get("usage", {}), Usage, "usage")
    return entry


def _check_type(written: Any, cls: type) -> None:
    value = Codec().read(written)
    value = State(**value) if cls is State else value
    if type(value) is not cls or from_json(to_json(value), cls) != value:
        raise ValueError(f"a {cls.__name__} in it is malformed")
