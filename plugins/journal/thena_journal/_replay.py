"""Today's code against a recorded run: model calls and tools come from the record."""

from __future__ import annotations

import difflib
import itertools
import json
import os
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import attrs

from thena_core import ConfigError, Context, ConversionError, NextStep
from thena_journal._asked import comparable
from thena_journal._beginning import restore_beginning
from thena_journal._errors import mismatch
from thena_journal._export import read_export
from thena_journal._hooks import Running, SessionHooks
from thena_journal._masking import masked
from thena_journal._places import Place
from thena_journal._plugin import Journal
from thena_journal._record import Entry, Noted, Record, name_in, with_whole_texts
from thena_journal._session import Session, Work
from thena_journal._values.codec import Codec

_FIELDS = {
    "prompt": "prompt",
    "arguments": "arguments",
    "delegates": "kind of tool",
    "system": "system message",
    "tools": "tools",
    "sampling": "sampling",
    "message": "last message",
    "digest": "earlier messages",
}
_MAX_DIFF_LINES, _WIDTH = 40, 100


@attrs.frozen(eq=False)
class Replay(SessionHooks):
    """A run with this plugin follows a record, and fails at the first place where it differs.

    `source` is a file that `export` wrote, or a journal with the `run_id` to follow.
    """

    order: ClassVar[int] = Journal.order - 1

    source: str | os.PathLike[str] | Journal
    run_id: str | None = None

    async def whole_run(self, ctx: Context, running: Running, call_next: NextStep) -> Any:
        if isinstance(self.source, Journal):
            entries = self.source.entries(self.run_id or ctx.run_id)
            record, is_masked = Record(with_whole_texts(entries)), False
        else:
            record, is_masked = read_export(Path(self.source)), True
        if is_masked and ctx.redact("a") != "a":
            raise ConfigError("Replaying a file needs the redact plugin, to mask as the file is.")
        given, codec = ctx.prompt, Codec(ctx.data, ctx.redact)
        restore_beginning(ctx, record, codec)
        session = running.session = _Following(record, codec, ctx.redact if is_masked else None)
        if given is not None:
            session.compare(ctx, "prompt", codec.write(ctx.prompt), codec.write(given))
        return await session.attend(ctx, {}, call_next)


class _Nowhere:
    def add(self, entry: Entry) -> None:
        """A replay is not recorded."""

    async def commit(self) -> None:
        """Nor is there anything to wait for."""


class _Following(Session):
    def __init__(self, record: Record, codec: Codec, mask: Callable[[str], str] | None) -> None:
        super().__init__(record, _Nowhere(), codec)
        self._mask = mask

    def _restores(self, noted: Noted) -> bool:
        was_refused = noted.kind == "tool" and not noted.children
        return noted.end is not None and (noted.is_a_call or was_refused)

    def _fits(self, ctx: Context, noted: Noted, asked: dict[str, Any]) -> bool:
        if (noted.kind, noted.name) != (ctx.node.kind, name_in(ctx.node.id)):
            self.differ(ctx, ctx.node.id, f"has the {noted.kind} {noted.id!r} in its place")
        for field, label in _FIELDS.items():
            if not (self._mask and field == "digest"):
                self.compare(ctx, label, noted.asked.get(field), asked.get(field))
        return True

    def _start(self, ctx: Context, *_: Any) -> NoReturn:
        self._end_of_record(ctx)

    async def _perform(self, ctx: Context, place: Place, work: Work) -> Any:
        if place.noted.is_a_call:
            await self._turns.wait()  # Other branches may have more.
            self._end_of_record(ctx)
        return await super()._perform(ctx, place, work)

    async def _before_new_work(self, ctx: Context, place: Place) -> bool:
        """A step that runs again is no new work, and others may be waiting for it."""
        return False

    def _end_of_record(self, ctx: Context) -> NoReturn:
        parent = self.parent_of(ctx)
        if parent and parent.noted.end is None and not parent.left_out():
            ctx.stop(f"the record ends at {ctx.node.id}")
        self.differ(ctx, ctx.node.id, f"has no such {ctx.node.kind}")

    async def _end(self, ctx: Context, place: Place, key: str, outcome: Any) -> None:
        recorded = place.noted.end
        if key == "output" and recorded is not None:
            if key not in recorded:
                self.differ(ctx, ctx.node.id, "has a failure here")
            try:
                self.compare(ctx, key, recorded[key], self.codec.write(outcome))
            except ConversionError:
                self.differ(ctx, ctx.node.id, "has another output")

    def compare(self, ctx: Context, label: str, recorded: Any, today: Any) -> None:
        if comparable(recorded) == comparable(today):
            return
        shown = [masked(each, ctx.redact) for each in (recorded, today)]
        if self._mask and comparable(shown[0]) == comparable(shown[1]):
            return
        detail = [] if label == _FIELDS["digest"] else _diff(*shown, is_json=label == "tools")
        self.differ(ctx, ctx.node.id, "\n".join([f"differs in its {label}.", *detail]))

    def differ(self, ctx: Context, node: str, problem: str) -> NoReturn:
        said = problem if problem.startswith("differs") else f"differs: the record {problem}."
        self.fail(ctx, mismatch(node, f"{node} {said}"))


def _diff(recorded: Any, today: Any, *, is_json: bool) -> list[str]:
    old, new = [_lines(each, is_json) for each in (recorded, today)]
    lines = difflib.unified_diff(old, new, "recorded", "today", lineterm="", n=1)
    diff = [line for line in itertools.islice(lines, _MAX_DIFF_LINES) if line[:2] != "@@"]
    return diff or ["The difference is in a masked part, or in white space."]


def _lines(value: Any, is_json: bool) -> list[str]:
    if is_json:
        with suppress(ValueError):
            value = [json.loads(line) for line in value.split("\n") if line]
    text = value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
    # A paragraph is often one line, and the changed words may be anywhere in it.
    return [
        part
        for line in text.splitlines()
        for sentence in (re.split(r"(?<=[.?!]) ", line) if len(line) > _WIDTH else [line])
        for part in textwrap.wrap(sentence, _WIDTH, drop_whitespace=False) or [""]
    ]
