"""What has changed in an object since it was last looked at, and how to change it so again.

A change is `[VERB, PATH, ...]`, and is as large as what changed and not as the object.
"""

from __future__ import annotations

import copy
import enum
from collections import deque
from collections.abc import Sequence
from typing import Any

from thena_core import ConversionError
from thena_journal._values import objects
from thena_journal._values.codec import IMMUTABLE, Codec

Change = list[Any]

_ABSENT: Any = object()


# A picture of an object is `==` to it until it changes, and Python compares the two quickly.
class _Sequence(list[Any]):
    source: Any


class _Queue(_Sequence):
    def __eq__(self, other: object) -> bool:
        return type(other) is deque and list.__eq__(self, list(other))


class _Mapping(dict[Any, Any]):
    source: Any


class _Fields(_Mapping):
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self.source) and dict.__eq__(self, objects.fields_of(other))


class _Members(set[Any]):
    source: Any


class _Opaque:
    """A lock, a client or the like, which is not looked into."""

    def __init__(self, source: object) -> None:
        self.source = source

    def __eq__(self, other: object) -> bool:
        return other is self.source


def differing_middle(before: Sequence[Any], after: Sequence[Any]) -> tuple[int, int]:
    """How many items the two have in common at the start, and how many more at the end."""
    most = min(len(before), len(after))
    head = _common(before, after, most)
    return head, _common(before[::-1], after[::-1], most - head)


def _common(first: Sequence[Any], second: Sequence[Any], most: int) -> int:
    same, step = 0, most
    while step:  # By halves, as comparing slices is many times faster than a loop.
        if same + step <= most and first[same : same + step] == second[same : same + step]:
            same += step
        else:
            step //= 2
    return same


class Watch:
    """Keeps a picture of `root`, which may be of any class."""

    def __init__(self, root: Any, codec: Codec) -> None:
        self._root, self._codec = root, codec
        self._found: list[Change] = []
        self._picture = self._picture_of(root, (), is_root=True)

    def changes(self) -> list[Change]:
        self._found = []
        if not _same(self._picture, self._root):
            self._compare_inside(self._picture, self._root, [])
        return self._found

    def _picture_of(self, value: Any, within: tuple[int, ...], is_root: bool = False) -> Any:
        if type(value) in IMMUTABLE or isinstance(value, enum.Enum):
            return value
        if id(value) in within or value is self._codec.data:
            return _Opaque(value)
        within = (*within, id(value))
        made: Any
        if isinstance(value, list | deque | tuple):
            items = [
                v if type(v) in IMMUTABLE else self._picture_of(v, within) for v in list(value)
            ]
            if isinstance(value, tuple):
                return tuple(items)
            made = _Sequence(items) if isinstance(value, list) else _Queue(items)
        elif isinstance(value, set):
            made = _Members(value)
        elif isinstance(value, dict) or is_root or self._is_data(value):
            made = _Mapping() if isinstance(value, dict) else _Fields()
            made.update((k, self._picture_of(v, within)) for k, v in _entries(value).items())
        else:
            return _Opaque(value)
        made.source = value
        return made

    def _is_data(self, value: object) -> bool:
        if not objects.is_record(value):
            return False
        try:
            return objects.is_declared(type(value)) or bool(self._codec.write(value))
        except ConversionError:
            return False

    def _note(self, verb: str, path: list[Any], *values: Any) -> None:
        try:
            self._found.append([verb, *map(self._codec.write, (path, *values))])
        except ConversionError as error:
            where = ".".join(map(str, [*path, *values[0]] if verb == "set" else path))
            raise ConversionError(f"{where}: {error}") from None

    def _compare(self, old: Any, new: Any, path: list[Any], key: Any) -> Any:
        """Note how the item `key` at `path` changed, and give its new picture."""
        if isinstance(old, _Sequence | _Mapping | _Members) and type(old.source) is type(new):
            if old.source is not new:  # Others may still hold the old one, as in `a = a + [x]`.
                self._note("copy", path, key)
            self._compare_inside(old, new, [*path, key])
            return old
        if type(old) is type(new) and type(new) in (str, tuple) and _same(old, new[: len(old)]):
            self._note("append", path, {key: new[len(old) :]})
        else:
            is_count = type(old) in (int, float) and type(new) in (int, float)
            self._note("set", path, {key: new}, old if is_count else None)
        return self._picture_of(new, ())

    def _compare_inside(self, picture: Any, value: Any, path: list[Any]) -> None:
        picture.source = value
        if isinstance(picture, _Members):
            now = set(value)
            self._note("members", path, now - picture, picture - now)
            picture.symmetric_difference_update(picture ^ now)
        elif isinstance(picture, _Sequence):
            self._compare_items(picture, list(value), path)
        elif isinstance(picture, _Mapping):
            entries = _entries(value)
            for key in picture.keys() - entries.keys():
                self._note("delete", path, key)
                del picture[key]
            for key, each in entries.items():
                if (old := picture.get(key, _ABSENT)) is not each and not _same(old, each):
                    picture[key] = self._compare(old, each, path, key)

    def _compare_items(self, picture: list[Any], items: list[Any], path: list[Any]) -> None:
        known = len(picture)
        still_there = zip(picture, items, strict=False)
        if len(items) >= known and (
            _same(picture[:], items[:known])
            or all(
                getattr(old, "source", old) is new or _same(old, new) for old, new in still_there
            )
        ):
            if added := items[known:]:
                self._note("extend", path, added)
                picture += self._picture_of(added, ())
            if not _same(picture[:], items):
                for index, (old, new) in enumerate(zip(picture, items, strict=True)):
                    if not _same(old, new):
                        picture[index] = self._compare(old, new, path, index)
            return
        head, tail = differing_middle(picture, items)
        middle = items[head : len(items) - tail]
        self._note("splice", path, head, known - tail, middle)
        picture[head : known - tail] = self._picture_of(middle, ())

    def redo(self, changes: list[Change]) -> None:
        """Make recorded changes again. They do not count as changes for this watch."""
        for verb, *written in changes:
            path, *values = self._codec.read(written)
            try:
                _redo(verb, self._reach(path, verb), *values)
            except (AttributeError, LookupError, TypeError) as error:
                where = ".".join(map(str, path)) or "it"
                raise ConversionError(f"{where} has another shape now ({error!r})") from None
        self.changes()

    def _reach(self, path: list[Any], verb: str) -> Any:
        found = self._root
        for depth, key in enumerate(path, 1):
            if isinstance(found, dict) and key not in found:
                # A branch that did not finish had made it, and has yet to make it again.
                kind = (
                    {"extend": list, "members": set}.get(verb, dict) if depth == len(path) else dict
                )
                found[key] = kind()
            found = _get(found, key)
        return found


def _same(picture: Any, value: Any) -> bool:
    try:
        # A bool is equal to a number, and an array compares item by item.
        return (picture == value) is True and (type(picture) is bool) == (type(value) is bool)
    except (TypeError, ValueError):
        return False


def _entries(value: Any) -> dict[Any, Any]:
    return dict(value) if isinstance(value, dict) else objects.fields_of(value)


def _get(holder: Any, key: Any) -> Any:
    return holder[key] if isinstance(holder, dict | list | deque) else getattr(holder, key)


def _put(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, dict | list | deque):
        holder[key] = value
    else:
        object.__setattr__(holder, key, value)


def _redo(verb: str, target: Any, first: Any, *rest: Any) -> None:
    if verb == "set":
        [(key, value)], before = first.items(), rest[0]
        now = None if before is None else _entries(target).get(key, 0)
        # Where another branch counts too, this change is its difference and not its total.
        counted = type(now) in (int, float) and type(value) in (int, float) and now != before
        _put(target, key, now + (value - before) if counted else value)
    elif verb == "append":
        [(key, more)] = first.items()
        _put(target, key, _get(target, key) + more)
    elif verb == "copy":
        _put(target, first, copy.copy(_get(target, first)))
    elif verb == "delete":
        target.pop(first, None) if isinstance(target, dict) else object.__delattr__(target, first)
    elif verb == "extend":
        target.extend(first)
    elif verb == "members":
        target.difference_update(rest[0])
        target.update(first)
    else:
        items = list(target)
        items[first : rest[0]] = rest[1]
        target.clear()
        target.extend(items)
