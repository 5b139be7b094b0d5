"""What has changed in an object since it was last looked at, and how to change it so again.

A change is a list of `[VERB, ADDRESS, ...]`, with the verbs of `edits.redo`. An address is
`[NAME, *KEYS]`: a container's name, and its place before the change for when that name is unknown.
In values, `{"$": "new", "value": [NAME, CONTAINER]}` names one, `"copy"` in place of `"new"` names
a copy of one, and `{"$": "known", "value": ADDRESS}` is one that the object has already.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from thena_core import ConversionError
from thena_journal._values import edits
from thena_journal._values.codec import IMMUTABLE, JSON_SCALARS, Codec
from thena_journal._values.picture import Box, Contents, Paths, Picture, contents_of, same_objects

Change = list[list[Any]]

_Found = list[tuple[Box, Contents, list[edits.Edit]]]


class Watch:
    """Follows `root`, which may be of any class. `names` gives numbers that are used only once."""

    def __init__(self, root: Any, codec: Codec, names: Iterator[int]) -> None:
        self._codec, self._names = codec, names
        self._picture = Picture(root, codec)

    def change(self) -> Change:
        if not (found := self._look()):
            return []
        writer = _Writer(self._picture, self._codec, self._names)
        try:
            for box, _, its_edits in found:
                writer.add(box, its_edits)
        finally:
            self._settle(found)
        return writer.change

    def redo(self, changes: list[Change]) -> None:
        """Make recorded changes again. They do not count as changes for this watch."""
        reader = _Reader(self._picture, self._codec)
        for change in changes:
            try:
                for verb, target, values in reader.edits(change):
                    if verb == "add" and isinstance(target, dict):
                        for poured, kept in edits.add(target, *values):
                            reader.rename(poured, kept)
                    else:
                        edits.redo("set" if verb == "add" else verb, target, *values)
            except ConversionError:
                raise
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise ConversionError(f"it has another shape now ({error!r})") from None
        self._settle(self._look())
        for name, value in reader.named.items():
            if box := self._picture.boxes.get(id(value)):
                self._picture.name(box, name)
                box.is_new = False

    def _look(self) -> _Found:
        found: _Found = []
        for box in self._picture.stale():
            now = contents_of(box.value)
            found.append((box, now, its_edits := list(edits.edits_of(box, now))))
            for edit in its_edits:
                self._picture.hold(box, edits.lost_and_gained(edit)[1])
        return found

    def _settle(self, found: _Found) -> None:
        for box, now, _ in found:
            box.keys, box.items = now
        for box, _, its_edits in found:
            for edit in its_edits:
                self._picture.let_go(box, edits.lost_and_gained(edit)[0])


class _Writer(Codec):
    def __init__(self, picture: Picture, plain: Codec, names: Iterator[int]) -> None:
        self.data, self._plain, self._picture, self._names = plain.data, plain, picture, names
        self._paths = Paths(picture)
        self.change: Change = []

    def add(self, box: Box, its_edits: list[edits.Edit]) -> None:
        path, plain = self._paths.to(box), self._plain.write
        if path is None and box.name is None:  # It has left, and only holds itself.
            return
        address = [box.name, *map(plain, path or ())]
        for verb, first, *rest in its_edits:
            try:
                if verb == "put":
                    self._put(address, first, *rest)
                elif verb == "extend":
                    self.change.append([verb, address, self.write(first)])
                elif verb == "splice":
                    lost = [self._lost(each) for each in rest[0]]
                    self.change.append([verb, address, first, lost, self.write(rest[1])])
                else:
                    values = [first] if verb == "delete" else [first, *rest]
                    self.change.append([verb, address, *map(plain, values)])
            except ConversionError as error:
                where = [*(path or ()), *([first] if verb == "put" else ())]
                raise ConversionError(f"{''.join(f'.{key}' for key in where)}: {error}") from None

    def _put(self, address: list[Any], key: Any, old: Any, new: Any) -> None:
        before, after = self._picture.boxes.get(id(old)), self._picture.boxes.get(id(new))
        if before and after and after.is_new and _is_grown_from(before, after):
            # As in `a = a + [x]`, which must not store all of `a` each time.
            made = _Written({"$": "copy", "value": [self._name(after), self._address(before)]})
            self.change.append(["set", address, self.write({key: made})])
            self.add(after, list(edits.edits_of(before, (after.keys, after.items))))
        elif type(old) is type(new) and not before and _is_continued(old, new):
            self.change.append(["append", address, self.write({key: new[len(old) :]})])
        else:
            was = [old] if edits.is_number(old) and edits.is_number(new) else []
            verb = "add" if old is edits.ABSENT else "set"
            self.change.append([verb, address, self.write({key: new}), *was])

    def _lost(self, value: Any) -> Any:
        with suppress(ConversionError):
            return self._item(value)
        return {"$": "any"}

    def _item(self, value: Any) -> Any:
        if type(value) in JSON_SCALARS:
            return value
        if type(value) is _Written:
            return value.written
        if (box := self._picture.boxes.get(id(value))) is None:
            return self._plain.write(value)
        if not box.is_new:
            return {"$": "known", "value": self._address(box)}
        if type(value) in (list, dict):  # As it was just seen, since a thread may be changing it.
            value = box.items if box.keys is None else dict(zip(box.keys, box.items, strict=True))
        written = self._plain.write(value) if isinstance(value, set) else self._write(value)
        return {"$": "new", "value": [self._name(box), written]}

    def _name(self, box: Box) -> int:
        self._picture.name(box, name := next(self._names))
        box.is_new = False
        return name

    def _address(self, box: Box) -> list[Any]:
        return [box.name, *map(self._plain.write, self._paths.to(box) or ())]


class _Written:
    def __init__(self, written: Any) -> None:
        self.written = written


def _is_grown_from(before: Box, after: Box) -> bool:
    """Whether `after` starts as `before` does. A copy is then the shorter way to say what it is."""
    is_plain = type(before.value) is type(after.value) and type(after.value) in (list, dict)
    known = len(before.items)
    return (
        is_plain
        and known > 0
        and same_objects(before.items, after.items[:known])
        and same_objects(before.keys or (), (after.keys or [])[:known])
        and not before.is_stale()
    )


def _is_continued(old: Any, new: Any) -> bool:
    if type(new) is tuple:
        is_flat = IMMUTABLE.issuperset(map(type, new))
        return is_flat and bool(old) and same_objects(old, new[: len(old)])
    return type(new) is str and bool(old) and new.startswith(old)


class _Reader(Codec):
    def __init__(self, picture: Picture, plain: Codec) -> None:
        self.data, self._classes, self._picture = plain.data, plain._classes, picture
        self.named: dict[int, Any] = {}

    def edits(self, change: Change) -> list[tuple[str, Any, list[Any]]]:
        """All are read before any is made, as their addresses are those before the change."""
        found = []
        for verb, address, *values in change:
            target = self._reach(address, {"extend": list, "members": set}.get(verb, dict))
            if verb == "splice":
                at, lost, gained = values
                values = [at, [self._lost(each, target, n) for n, each in enumerate(lost, at)]]
                found.append((verb, target, [*values, self.read(gained)]))
            else:
                found.append((verb, target, self.read(values)))
        return found

    def rename(self, poured: Any, kept: Any) -> None:
        self.named |= {name: kept for name, each in self.named.items() if each is poured}

    def _lost(self, written: Any, target: list[Any] | deque[Any], at: int) -> Any:
        with suppress(LookupError):  # An unfinished branch had put it there.
            return target[at] if written == {"$": "any"} else self.read(written)
        return edits.ABSENT

    def read(self, written: Any) -> Any:
        tag = written.get("$") if type(written) is dict else None
        if tag == "known":
            return self._reach(written["value"], None)
        if tag not in ("new", "copy"):
            return super().read(written)
        name, inner = written["value"]
        made = self.read(inner) if tag == "new" else copy.copy(self._reach(inner, None))
        self.named[name] = made
        return made

    def _reach(self, address: list[Any], kind: type | None) -> Any:
        name, *path = self.read(address)
        if name in self.named:
            return self.named[name]
        if name in self._picture.named:
            return self._picture.named[name].value
        if name is not None and not path:
            raise LookupError("a container is gone")
        found = self._picture.root.value
        for depth, key in enumerate(path, 1):
            if kind and isinstance(found, dict) and key not in found:
                # A branch that did not finish had made it, and has yet to make it again.
                found[key] = kind() if depth == len(path) else {}
            found = edits.get(found, key)
        return found
