"""Works out which node made each change to `ctx.state` and `ctx.shared`.

On resuming, the changes of finished nodes are made again from the record. Those of a node that
runs again must not be, though a sibling finished while they were in the object.
"""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from thena_core import ConfigError, ConversionError
from thena_journal._record import Noted
from thena_journal._values.changes import Watch
from thena_journal._values.codec import Codec

T = TypeVar("T")

# `[AT, OBJECT, *CHANGE]`, where OBJECT is "state" or "shared" and the node that first had it.
Stamped = list[Any]


class Tracker:
    """Follows one object. Its owner is the node whose code is running, if that is known."""

    def __init__(
        self,
        key: str,
        target: object,
        codec: Codec,
        clock: Iterator[int],
        recorded: list[tuple[Stamped, Noted]],
    ) -> None:
        self.key, self.target, self._clock = key, target, clock
        self._watch = Watch(target, codec)
        self._recorded = deque(sorted(recorded, key=lambda each: each[0][0]))
        self._owner: list[Stamped] | None = None
        self._unowned: list[Stamped] = []
        self.threads = 0
        self.failure: ConfigError | None = None

    def hand_to(self, owner: list[Stamped] | None) -> None:
        if owner is not self._owner:
            self.collect()
            self._owner = owner

    def collect(self) -> None:
        try:
            changes = self._watch.changes()
        except ConversionError as error:  # Found while a task waits, where nothing may be raised.
            self.failure = self.failure or ConfigError(
                f"The journal cannot record ctx.{self.key.partition(' ')[0]}.{error}. "
                "Keep clients and the like in `data`, or make them with the shared object."
            )
            return
        if changes:
            owner = self._unowned if self._owner is None or self.threads else self._owner
            owner += [[next(self._clock), self.key, *change] for change in changes]

    def claim_unowned(self, owner: list[Stamped], since: int) -> None:
        """A node that ends may have made them, in a thread or a task. Twice is better than lost."""
        while self._unowned and self._unowned[-1][0] > since:
            owner.append(self._unowned.pop())

    def catch_up(self, at: float) -> None:
        """Make the recorded changes up to that moment again."""
        changes = []
        if self._recorded and self._recorded[0][0][0] <= at:
            self.collect()
        while self._recorded and self._recorded[0][0][0] <= at:
            (_, _, *change), maker = self._recorded.popleft()
            changes.append(change)
            if maker.parent and self.key.partition(" ")[2] != maker.id:
                maker.parent.restored.append([next(self._clock), self.key, *change])
        if changes:
            self._watch.redo(changes)


@contextmanager
def changing_at_any_moment(trackers: list[Tracker]) -> Iterator[None]:
    """While a tool on a thread can reach the objects, no change is known to be anyone's."""
    for tracker in trackers:
        tracker.collect()
        tracker.threads += 1
    try:
        yield
    finally:
        for tracker in trackers:
            tracker.collect()
            tracker.threads -= 1


@types.coroutine
def attended(
    work: Awaitable[T], resuming: Callable[[], None], waiting: Callable[[], None]
) -> Generator[Any, Any, T]:
    """Awaits `work`, and says each time that it starts and stops waiting."""
    steps = work.__await__()
    error: BaseException | None = None
    while True:
        try:
            awaited = steps.throw(error) if error else steps.send(None)
        except StopIteration as stop:
            result: T = stop.value
            return result
        waiting()
        try:
            error = yield awaited
        except BaseException as raised:
            error = raised
        resuming()
