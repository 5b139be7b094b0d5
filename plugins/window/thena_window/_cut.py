"""Chooses where to cut. The choice follows from the request alone, so every run makes the same."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

from thena_window._view import View

_ROOM_TO_WORK = 100  # Tokens. With less than this beside the task, the bound cannot be met.


class Cut(NamedTuple):
    place: int
    """Every message from here on is sent."""
    kept: list[int]
    """The places before it that are sent too."""
    tokens: float
    """What the messages from `place` on may take."""


def choose(view: View, tokens: float) -> Cut:
    """`tokens` is what is left beside the system messages, the tools and the notice."""
    slots, earliest = view.max_messages - view.head - 1, view.start
    outputs = sorted(view.outputs.values(), reverse=True)
    task = outputs[:1] + ([] if view.newest_request is None else [view.newest_request])
    task_tokens = sum(map(view.tokens_at, task))
    if task_tokens + _ROOM_TO_WORK > tokens:
        # The task goes whole. Without some room for its own turns, the model would repeat them.
        tokens, earliest = task_tokens + view.max_tokens / 2, max([earliest, *task])
    elif background := _background(view, [*outputs[1:], view.first_request], task, tokens, slots):
        cut = _cut(view, sorted(task + background), earliest, tokens, slots)
        fits = len(cut.kept) + len(view.messages) - cut.place <= slots
        if fits and view.tokens_from(cut.place) <= cut.tokens:
            return cut
    return _cut(view, sorted(task), earliest, tokens, slots)


def _background(
    view: View, wanted: list[int | None], task: list[int], tokens: float, slots: float
) -> list[int]:
    """Those of `wanted` that fit in a third of the room."""
    chosen: list[int] = []
    tokens, slots = tokens / 3, slots / 3
    for place in wanted:
        if place is None or place in task:
            continue
        if len(chosen) + 1 <= slots and view.tokens_at(place) <= tokens:
            chosen.append(place)
            tokens -= view.tokens_at(place)
    return chosen


def _cut(view: View, pinned: list[int], earliest: int, tokens: float, slots: float) -> Cut:
    end = len(view.messages)
    last = view.turn_of(end - 1)
    # By the number of pinned messages before a place: the room that is left from that place on.
    rooms = [(tokens, slots)]
    for place in pinned:
        rooms.append((rooms[-1][0] - view.tokens_at(place), rooms[-1][1] - 1))

    def within(place: int, room: tuple[float, float], share: float) -> bool:
        return end - place <= room[1] * share and view.tokens_from(place) <= room[0] * share

    def room_at(place: int) -> tuple[float, float]:
        return rooms[bisect_left(pinned, place)]

    low = bisect_left(range(last), True, earliest, key=lambda at: within(at, room_at(at), 1))
    while low < last and view.messages[low].role == "tool":
        low += 1
    room = room_at(low)
    high = bisect_left(range(last + 1), True, low, key=lambda at: within(at, room, 0.5)) - 1
    # Any cut from `low` to `high` fits, and uses half the room or more. As the conversation grows
    # that range slides on, and the roundest number in it stays the same for many turns.
    place = view.turn_of(view.head + _roundest(low - view.head, high - view.head))
    return Cut(place, pinned[: bisect_left(pinned, place)], room_at(place)[0])


def _roundest(low: int, high: int) -> int:
    """The number from `low` to `high` that the highest power of two divides."""
    if low == 0 or high <= low:
        return low
    zeros = ((low - 1) ^ high).bit_length() - 1
    return high >> zeros << zeros
