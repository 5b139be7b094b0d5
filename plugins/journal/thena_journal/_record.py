"""A run's record. It is a list of entries, each a JSON object named by its first key:

attempt  the run was started or resumed; the first also has `prompt` and `state`
start    a node began: `kind`, `asked`, `at`, and its `slot` if its siblings have a fixed order
again    a node that had done nothing yet began anew, `at` that moment
guarded  a tool call paused for a guard, at the last of this many `questions`
running  a tool is about to run or, if `is` is false, has turned out not to
end      a node finished: `output` or `error`, `changes`, the run's `usage`, and `at`
unwound  the node's children after this `slot` only cleaned up after its failure, and do not count
answers  answers to questions, by pending id
left     the attempt ended with this status, and the ids of the questions that are `pending`

`at` is a count that puts the events of a run in order. `_values/` describes values and changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from thena_core import ConfigError

Entry = dict[str, Any]

TEXTS = ("system", "tools")
_MAX_RUN_ID = 500


def check_run_id(run_id: str) -> None:
    if len(run_id) > _MAX_RUN_ID or not run_id.isprintable():
        raise ConfigError(
            f"With a journal, run_id is printable text of up to {_MAX_RUN_ID} characters."
        )


@attrs.define(eq=False)
class Noted:
    """What the record has of one node."""

    id: str
    kind: str
    asked: dict[str, Any]
    inline: bool = False
    parent: Noted | None = None
    in_order: dict[int, Noted] = attrs.Factory(dict)
    in_any_order: list[Noted] = attrs.Factory(list)
    slot: int | None = None
    running: bool = False
    end: Entry | None = None
    attempt: int = 0
    at: int = 0
    guards_questions: int = 0
    survived: bool = False
    entered: bool = False
    # Changes of children that were restored. They go into this node's own `end`.
    restored: list[Any] = attrs.Factory(list)

    @property
    def name(self) -> str:
        return name_in(self.id)

    @property
    def children(self) -> list[Noted]:
        return [*self.in_order.values(), *self.in_any_order]

    @property
    def finished(self) -> bool:
        """A failure counts only if the run went on after it. Any other is tried again."""
        if self.end is None or "error" not in self.end:
            return self.end is not None
        later = self.parent.in_order if self.parent and self.inline else {}
        went_on = self.survived or (self.slot is not None and self.slot + 1 in later)
        return went_on and not self.end.get("inexact")

    @property
    def is_behind_a_step(self) -> bool:
        """Whether a function that runs again has yet to come to this node."""
        if self.entered or self.parent is None:
            return False
        return self.parent.kind in ("step", "tool") or self.parent.is_behind_a_step

    @property
    def has_work(self) -> bool:
        return self.running or self.finished or any(each.has_work for each in self.children)

    @property
    def is_a_call(self) -> bool:
        """Whether a replay takes it from the record. A sub-agent's prompts are code to compare."""
        return self.kind in ("chat", "tool") and not self.asked.get("delegates")

    def unfinished(self) -> Iterator[Noted]:
        """Parents come first, and what is done to one decides which of its children come."""
        if not self.finished:
            yield self
            for child in self.children:
                yield from child.unfinished()

    def walk(self) -> Iterator[Noted]:
        yield self
        for child in self.children:
            yield from child.walk()


def name_in(node_id: str) -> str:
    return node_id.rpartition("/")[2].partition("#")[0]


class Record:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.nodes: dict[str, Noted] = {}
        self.root: Noted | None = None
        self.beginning: Entry | None = None
        self.answers: dict[str, Any] = {}
        self.questions: set[str] = set()
        self.status: str | None = None
        self.usage: Any = None
        self.attempts = self.last_at = 0
        self._failed: list[Noted] = []
        self._answered_in: dict[str, int] = {}
        for entry in entries:
            self._add(entry)

    def unwind(self) -> Iterator[Entry]:
        """Let failures that were only passed on be tried again. Gives the entries that say so."""
        for noted in self.root.unfinished() if self.root else ():
            if noted.end and "passed_on" in noted.end:
                self._add(entry := {"unwound": noted.id, "slot": noted.end["passed_on"]})
                yield entry

    def has_acted_on(self, question: str) -> bool:
        asker, attempt = self.nodes.get(question.rpartition("?")[0]), self._answered_in[question]
        return asker is None or any(
            (each.running or each.finished) and each.attempt >= attempt for each in asker.walk()
        )

    def _add(self, entry: Entry) -> None:
        self.usage = entry.get("usage", self.usage)
        self.last_at = max(self.last_at, entry.get("at", 0))
        if "attempt" in entry:
            self.beginning = self.beginning or entry
            self.attempts, self._failed = self.attempts + 1, []
        elif "start" in entry:
            self._start(entry)
        elif "again" in entry:
            self.nodes[entry["again"]].at = entry["at"]
        elif "unwound" in entry:
            noted = self.nodes[entry["unwound"]]
            kept = {at: each for at, each in noted.in_order.items() if at <= entry["slot"]}
            noted.in_order, noted.end = kept, None
        elif "guarded" in entry:
            self.nodes[entry["guarded"]].guards_questions = entry["questions"]
        elif "running" in entry:
            noted = self.nodes[entry["running"]]
            noted.running, noted.end, noted.attempt = entry["is"], None, self.attempts
        elif "end" in entry:
            noted = self.nodes[entry["end"]]
            noted.end, noted.attempt = entry, self.attempts
            self._failed += [noted] if "error" in entry else []
        elif "answers" in entry:
            self.answers |= entry["answers"]
            self._answered_in |= dict.fromkeys(entry["answers"], self.attempts)
        else:
            self.status = entry["left"]
            self.questions.update(entry["pending"])
            for noted in self._failed if self.status == "paused" else ():
                noted.survived = True

    def _start(self, entry: Entry) -> None:
        key, slot = entry["start"], entry.get("slot")
        parent = self.nodes.get(key.rpartition("/")[0])
        noted = Noted(key, entry["kind"], entry["asked"], entry.get("inline", False), parent)
        self.nodes[key], noted.slot, noted.at = noted, slot, entry["at"]
        if parent is None:
            self.root = noted
        elif slot is None:
            parent.in_any_order.append(noted)
        else:
            parent.in_order[slot] = noted


def with_whole_texts(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A model call's `system` and `tools` are stored as changes to those of the call before it.

    That is the last call, in the same attempt, under a parent of the same name. A text is left
    out when it is the same, and `[HEAD, MIDDLE, TAIL]` keeps that many characters at each end.
    """
    last: dict[tuple[str, str], str] = {}
    for entry in entries:
        if "attempt" in entry:
            last = {}
        elif entry.get("kind") == "chat":
            asked, speaker = dict(entry["asked"]), name_in(entry["start"].rpartition("/")[0])
            for field in TEXTS:
                text = asked.get(field, before := last.get((speaker, field), ""))
                if isinstance(text, list):
                    text = before[: text[0]] + text[1] + before[len(before) - text[2] :]
                asked[field] = last[speaker, field] = text
            entry = {**entry, "asked": asked}
        yield entry
