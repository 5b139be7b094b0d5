"""Works out which node made each change to `ctx.state` and `ctx.shared`.

On resuming, the changes of finished nodes are made again from the record. Those of a node that
runs again must not be, though a sibling finished while they were in the object.
"""

from __future__ import annotations

import types
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from thena_core import ConfigError, ConversionError
from thena_journal._record import Noted
from thena_journal._values.changes import Watch
from thena_journal._values.codec import Codec

T = TypeVar("T")

# `[AT, OBJECT, CHANGE]`, where OBJECT is "state" or "shared" and the node that first had it.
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
        self._watch = Watch(target, codec, clock)
        self._recorded = deque(sorted(recorded, key=lambda each: each[0][0]))
        self._held_back = defaultdict[Noted, list[tuple[Stamped, Noted]]](list)
        self._owner: list[Stamped] | None = None
        self._unowned: list[Stamped] = []
        self.threads = 0
        self.failure: ConfigError | None = None

    def hand_to(self, owner: list[Stamped] | None, *, just_collected: bool = False) -> None:
        if owner is not self._owner:
            if not just_collected:
                self.collect()
            self._owner = owner

    def collect(self) -> None:
        try:
            change = self._watch.change()
        except ConversionError as error:  # Found while a task waits, where nothing may be raised.
            self.failure = self.failure or ConfigError(
                f"The journal cannot record ctx.{self.key.partition(' ')[0]}{error}. "
                "Keep clients and the like in `data`, or make them with the shared object."
            )
            return
        if change:
            owner = self._unowned if self._owner is None or self.threads else self._owner
            owner.append([next(self._clock), self.key, change])

    def claim_unowned(self, owner: list[Stamped], since: int) -> None:
        """A node that ends may have made them, in a thread or a task. Twice is better than lost."""
        while self._unowned and self._unowned[-1][0] > since:
            owner.append(self._unowned.pop())

    def catch_up(self, at: float, arrived: Noted) -> None:
        """Make the recorded changes up to that moment again, and any that waited for `arrived`."""
        due = self._held_back.pop(arrived, [])
        while self._recorded and self._recorded[0][0][0] <= at:
            each = self._recorded.popleft()
            # A step that is late may yet prepare the object for its child, as by emptying a list.
            (self._held_back[each[1]] if each[1].is_behind_a_step else due).append(each)
        if due:
            self.collect()
            self._watch.redo([change for (_, _, change), _ in due])
        for (_, _, change), maker in due:
            if maker.parent and self.key.partition(" ")[2] != maker.id:
                maker.parent.restored.append([next(self._clock), self.key, change])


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
