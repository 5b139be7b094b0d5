"""The edits that turn one container's contents into others, and how to make each again.

An edit is a verb and its values, and is as large as what changed and not as the container. On
resuming, the container may lack what an unfinished branch had done to it. So an edit says what it
adds and removes, and relies on positions and totals only where they still fit.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import is_, is_not
from typing import Any

from thena_journal._values.picture import Box, Contents, same_objects

ABSENT: Any = object()

Edit = tuple[Any, ...]

_FEW = 8
_POURABLE = (dict, list, deque, set)


def edits_of(box: Box, now: Contents) -> Iterator[Edit]:
    """Of `put` (key, old, new), `delete`, `last`, `members`, `extend` and `splice`."""
    keys, items = now
    if keys is not None:
        yield from _of_entries(box.keys or [], box.items, keys, items)
    elif isinstance(box.value, set):
        old, new = [{(type(each), each) for each in side} for side in (box.items, items)]
        if old != new:
            yield "members", {each for _, each in old - new}, {each for _, each in new - old}
    elif box.is_text and len(items) > len(box.items) and _starts_with(items, box.items):
        yield "extend", items[len(box.items) :]
    else:
        yield from _of_items(box.items, items)


def _starts_with(items: list[Any], texts: list[Any]) -> bool:
    try:
        return items[: len(texts)] == texts
    except (TypeError, ValueError):
        return False


def _of_entries(
    old_keys: list[Any], old: list[Any], keys: list[Any], new: list[Any]
) -> Iterator[Edit]:
    if same_objects(old_keys, keys[: len(old_keys)]):
        yield from (("put", keys[at], old[at], new[at]) for at in _differing(old, new))
        yield from (("put", keys[at], ABSENT, new[at]) for at in range(len(old), len(new)))
        return
    typed = [(type(key), key) for key in keys]
    before = {(type(key), key): item for key, item in zip(old_keys, old, strict=True)}
    for gone in sorted(before.keys() - set(typed), key=repr):
        yield "delete", gone[1], before.pop(gone)
    for key, item in zip(typed, new, strict=True):
        if (was := before.setdefault(key, ABSENT)) is not item:
            yield "put", key[1], was, item
    in_order = 0
    for key in before:
        in_order += typed[in_order : in_order + 1] == [key]
    if keys[in_order:]:
        yield "last", keys[in_order:]


def _differing(old: Sequence[Any], new: Sequence[Any]) -> Iterator[int]:
    return compress(count(), map(is_not, old, new))


def _of_items(old: list[Any], new: list[Any]) -> Iterator[Edit]:
    most = min(len(old), len(new))
    head = next(_differing(old, new), most)
    if head < len(old) and new and head == 0:  # A queue loses at one end and gains at the other.
        lost = next(compress(count(), map(is_, old, [new[0]] * len(old))), 0)
        if lost and same_objects(old[lost:], new[: len(old) - lost]):
            yield "splice", 0, old[:lost], []
            old, head = old[lost:], len(old) - lost
    if head == len(old):
        if new[head:]:
            yield "extend", new[head:]
    elif len(old) == len(new) and len(changed := list(_differing(old, new))) <= _FEW:
        yield from (("put", at, old[at], new[at]) for at in changed)
    else:
        tail = min(next(_differing(old[::-1], new[::-1]), most), most - head)
        yield "splice", head, old[head : len(old) - tail], new[head : len(new) - tail]


def lost_and_gained(edit: Edit) -> tuple[Sequence[Any], Sequence[Any]]:
    verb = edit[0]
    if verb == "put":
        return edit[2:3], edit[3:]
    if verb == "splice":
        return edit[2], edit[3]
    return edit[2:] if verb == "delete" else (), edit[1] if verb == "extend" else ()


def is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def get(holder: Any, key: Any) -> Any:
    return holder[key] if isinstance(holder, dict | list | tuple | deque) else getattr(holder, key)


def _put(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, dict | list | deque):
        holder[key] = value
    else:
        object.__setattr__(holder, key, value)


def add(target: dict[Any, Any], entries: Any) -> Iterator[tuple[Any, Any]]:
    """Puts in keys that were new. Where another branch now made one first, both count.

    Gives each container that was poured into another, with that other.
    """
    for key, value in entries.items():
        there = target.get(key, ABSENT)
        if is_number(there) and is_number(value):
            target[key] = there + value
        elif there is value or type(there) is not type(value) or not isinstance(value, _POURABLE):
            target[key] = value
        else:
            yield value, there
            if isinstance(there, dict):
                yield from add(there, value)
            else:
                there.update(value) if isinstance(there, set) else there.extend(value)


def redo(verb: str, target: Any, first: Any, *rest: Any) -> None:
    """`put` is recorded as `add`, as `append`, or as `set` with any number that was there."""
    if verb == "set":
        [(key, value)] = first.items()
        if rest:
            now = target.get(key, 0) if isinstance(target, dict) else get(target, key)
            if is_number(now) and now != rest[0]:  # Another branch counts here too.
                value = now + (value - rest[0])
        _put(target, key, value)
    elif verb == "append":
        [(key, more)] = first.items()
        _put(target, key, get(target, key) + more)
    elif verb == "delete":
        target.pop(first, None) if isinstance(target, dict) else object.__delattr__(target, first)
    elif verb == "last":
        if isinstance(target, dict):
            for key in filter(target.__contains__, first):
                target[key] = target.pop(key)
    elif verb == "members":
        target.difference_update(first)
        target.update(rest[0])
    elif verb == "extend":
        target.extend(first)
    else:
        _splice(target, first, *rest)


def _splice(target: Any, at: int, lost: list[Any], gained: list[Any]) -> None:
    items = list(target)
    there = items[at : at + len(lost)]
    if len(there) == len(lost) and all(map(_alike, there, lost)):
        del items[at : at + len(lost)]
    else:
        for each in lost:
            found = next((n for n, item in enumerate(items) if _alike(item, each)), len(items))
            del items[found : found + 1]
    items[at:at] = gained
    target.clear()
    target.extend(items)


def _alike(first: Any, second: Any) -> bool:
    # By their text too, as NaN and exceptions are not equal to their own copies.
    return first is second or (
        type(first) is type(second) and (first == second or repr(first) == repr(second))
    )
