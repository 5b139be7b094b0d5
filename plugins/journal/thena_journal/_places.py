"""The running nodes, each beside what the record has of it."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from functools import cached_property
from typing import Any

import attrs

from thena_journal._asked import Conversation, fingerprint
from thena_journal._owners import Stamped, Tracker
from thena_journal._record import Noted


@attrs.define(eq=False, slots=False)
class Place:
    noted: Noted
    parent: Place | None
    prompt: object
    trackers: list[Tracker]
    began: int
    task: asyncio.Task[Any] | None
    # The nodes of one task that are running, the innermost last.
    line: list[Place]
    changes: list[Stamped] = attrs.Factory(list)
    slots: int = 0
    is_past_guards: bool = False
    failures: dict[int, Exception] = attrs.Factory(dict)
    conversation: Conversation | None = None

    def take_over(self) -> None:
        """What changes from now on is this node's doing."""
        for tracker in self.trackers:
            tracker.hand_to(self.changes)

    def stand_by(self) -> None:
        for tracker in self.trackers:
            tracker.hand_to(None)

    def leave_to_parent(self) -> None:
        """What changes while this node is restored, or after its end, is not its doing."""
        if self.parent:
            self.changes = self.parent.changes

    def own_changes(self, *, alone: bool) -> list[Stamped]:
        """For the node's `end`: its own, and those of children that were restored or cut short."""
        noted = self.noted
        for tracker in self.trackers:
            tracker.collect()
            if noted.kind in ("step", "tool") or tracker.key.endswith(f" {noted.id}"):
                tracker.claim_unowned(self.changes, self.began)
            if tracker.failure:
                raise tracker.failure
        changes, noted.restored = noted.restored + self.changes, []
        self.leave_to_parent()
        for tracker in self.trackers:  # Each look costs as much as the object is large.
            tracker.hand_to(self.changes if alone else None, just_collected=True)
        return changes

    def fail(self, error: Exception) -> int | None:
        """The slot of the child whose failure this is, if others ran after it, as to clean up."""
        if self.parent and self.noted.slot is not None and self.noted.inline:
            self.parent.failures[self.noted.slot] = error
        own = [at for at, each in self.failures.items() if each is error or each is error.__cause__]
        return own[-1] if own and own[-1] + 1 < self.slots else None

    def next_slot(self, inline: bool) -> int | None:
        """`None` for a child whose turn is a matter of timing, such as one in a step's own task.

        A model call's hooks may make calls or not by what they remember, and so have no order.
        """
        kind = self.noted.kind
        if kind == "chat" or (kind in ("step", "tool") and not inline):
            return None
        self.slots += 1
        return self.slots - 1

    def recorded(self, slot: int | None, name: str, asked: dict[str, Any]) -> Noted | None:
        if slot is not None:
            return self.noted.in_order.get(slot)
        alike = self._unclaimed.get((name, fingerprint(asked)))
        return alike.popleft() if alike else None

    @cached_property
    def _unclaimed(self) -> dict[tuple[str, str], deque[Noted]]:
        alike = defaultdict[tuple[str, str], deque[Noted]](deque)
        for child in self.noted.in_any_order:
            alike[child.name, fingerprint(child.asked)].append(child)
        return alike

    def left_out(self) -> Noted | None:
        """A recorded child with work in it that has not come again."""
        if self.noted.kind == "chat" or not (self.noted.in_order or self.noted.in_any_order):
            return None
        later = [child for slot, child in self.noted.in_order.items() if slot >= self.slots]
        later += [child for alike in self._unclaimed.values() for child in alike]
        return next((child for child in later if child.has_work), None)
