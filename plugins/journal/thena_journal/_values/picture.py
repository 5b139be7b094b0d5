"""The containers inside an object, each with what it held when it was last looked at.

Items are compared by identity, which tells `True` from `1` and runs none of their code.
"""

from __future__ import annotations

import enum
import gc
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from operator import is_
from typing import Any

from thena_core import ConversionError, Message
from thena_journal._values import objects
from thena_journal._values.codec import IMMUTABLE, Codec

_UNKEYED = (list, tuple, deque, set)
_TEXT = frozenset([str, Message])
_GROUP_SIZE = 32

# The keys of a mapping or the names of fields, if there are any, and the items.
Contents = tuple[list[Any] | None, list[Any]]


def same_objects(first: Collection[Any], second: Collection[Any]) -> bool:
    return len(first) == len(second) and all(map(is_, first, second))


def contents_of(value: Any) -> Contents:
    if isinstance(value, _UNKEYED):
        return None, list(value)
    entries = dict(value) if isinstance(value, dict) else objects.fields_of(value)
    return list(entries), list(entries.values())


class Box:
    """One container. Its `name` finds it again on resuming, wherever it has moved to."""

    __slots__ = ("group", "holders", "is_new", "is_text", "items", "keys", "name", "value")
    group: _Group

    def __init__(self, value: Any) -> None:
        self.value, self.is_new = value, True
        self.name: int | None = None
        self.holders: dict[Box, int] = {}
        self.keys, self.items = contents_of(value)
        # Equal texts are as good as the same, and a history is compared many times faster so.
        self.is_text = type(value) is list and _TEXT.issuperset(map(type, self.items))

    def is_stale(self) -> bool:
        value = self.value
        if self.is_text:
            try:
                return bool(value != self.items)
            except (TypeError, ValueError):  # An array has come in, and compares item by item.
                return True
        if self.keys is None:
            return not same_objects(value, self.items)
        entries = value if isinstance(value, dict) else objects.fields_of(value)
        return not (same_objects(entries, self.keys) and same_objects(entries.values(), self.items))


class _Group:
    """Some boxes, which are found to be unchanged together, with no loop in Python."""

    def __init__(self) -> None:
        self.boxes: list[Box] = []
        self.seen: tuple[list[Any], list[Any]] | None = None

    def may_be_stale(self) -> bool:
        if self.seen:
            shape, items = self._look()
            if shape == self.seen[0] and same_objects(items, self.seen[1]):
                return False
        values = [box.value for box in self.boxes]
        self._all = values + [vars(each) for each in values if hasattr(each, "__dict__")]
        self._dicts = [each for each in self._all if isinstance(each, dict)]
        self._sized = [each for each in self._all if isinstance(each, (dict, *_UNKEYED))]
        self.seen = self._look()
        return True

    def _look(self) -> tuple[list[Any], list[Any]]:
        shape = [*map(len, self._sized), *chain.from_iterable(self._dicts)]
        return shape, gc.get_referents(*self._all)


class Picture:
    def __init__(self, root: Any, codec: Codec) -> None:
        self._codec, self._groups = codec, [_Group()]
        self.boxes: dict[int, Box] = {}
        self.named: dict[int, Box] = {}
        self.root = self._add(root)
        for box in self.boxes.values():
            box.is_new = False

    def stale(self) -> list[Box]:
        root = self.root.value
        if isinstance(root, (dict, *_UNKEYED)) and getattr(root, "__dict__", None):
            raise ConversionError(f": a {type(root).__name__} has both items and attributes")
        *full, last = self._groups
        found = [box for box in last.boxes if box.is_stale()]
        for group in full:
            if group.may_be_stale():
                found += [box for box in group.boxes if box.is_stale()]
        return found

    def name(self, box: Box, name: int) -> None:
        box.name, self.named[name] = name, box

    def hold(self, holder: Box, items: Iterable[Any]) -> None:
        """`holder` has gained these items. Containers among them are watched from now on."""
        for item in items:
            if type(item) not in _TEXT:
                holder.is_text = False
                box = self.boxes.get(id(item))
                if not isinstance(holder.value, set) and (box or self._is_container(item)):
                    holders = (box or self._add(item)).holders
                    holders[holder] = holders.get(holder, 0) + 1

    def let_go(self, holder: Box, items: Iterable[Any]) -> None:
        for box in filter(None, map(self.boxes.get, map(id, items))):
            if (count := box.holders.pop(holder, 0)) > 1:
                box.holders[holder] = count - 1
            elif not box.holders and box is not self.root:
                self.drop(box)

    def drop(self, box: Box) -> None:
        if self.boxes.get(id(box.value)) is box:
            del self.boxes[id(box.value)]
            self.named.pop(box.name or -1, None)
            box.group.boxes.remove(box)
            box.group.seen = None
            if not box.group.boxes and box.group is not self._groups[-1]:
                self._groups.remove(box.group)
            self.let_go(box, box.items)

    def _add(self, value: Any) -> Box:
        box = self.boxes[id(value)] = Box(value)
        if len(self._groups[-1].boxes) == _GROUP_SIZE:
            self._groups.append(_Group())
        box.group = self._groups[-1]
        box.group.boxes.append(box)
        box.group.seen = None
        if not box.is_text:
            self.hold(box, box.items)
        return box

    def _is_container(self, value: Any) -> bool:
        if type(value) in IMMUTABLE or value is self._codec.data or isinstance(value, enum.Enum):
            return False
        if isinstance(value, tuple):
            return not IMMUTABLE.issuperset(map(type, value))
        if isinstance(value, (dict, *_UNKEYED)):
            return True
        if isinstance(value, BaseException) or not objects.is_record(value):
            return False
        return objects.is_declared(type(value)) or self._is_only_data(value)

    def _is_only_data(self, value: object) -> bool:
        """A plain object with a lock or a socket in it is a client, and is not looked into."""
        seen, waiting = {id(value)}, [value]
        for each in waiting:
            if isinstance(each, (dict, *_UNKEYED)) or objects.is_record(each):
                for item in contents_of(each)[1]:
                    is_known = id(item) in seen or id(item) in self.boxes
                    if not (is_known or type(item) in IMMUTABLE or item is self._codec.data):
                        seen.add(id(item))
                        waiting.append(item)
                continue
            try:
                self._codec.write(each)
            except ConversionError:
                return False
        return True


class Paths:
    """The keys that lead from the root to a box, in the picture as it is now."""

    def __init__(self, picture: Picture) -> None:
        self._root = picture.root
        self._positions: dict[Box, dict[int, int]] = {}

    def to(self, box: Box) -> list[Any] | None:
        return next(self._all_to(box, {box}), None)

    def _all_to(self, box: Box, seen: set[Box]) -> Iterator[list[Any]]:
        if box is self._root:
            yield []
        for holder in box.holders:
            if holder not in seen and (at := self._position(holder, box.value)) is not None:
                seen.add(holder)
                for path in self._all_to(holder, seen):
                    yield [*path, holder.keys[at] if holder.keys else at]

    def _position(self, holder: Box, value: Any) -> int | None:
        if holder not in self._positions:
            ids = map(id, holder.items)
            self._positions[holder] = dict(zip(ids, range(len(holder.items)), strict=True))
        return self._positions[holder].get(id(value))
