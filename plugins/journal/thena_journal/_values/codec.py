"""Values as JSON that gives back the same types. Unlike a pickle, reading it runs no stored code.

What JSON lacks is `{"$": TYPE, "value": ...}`.
"""

from __future__ import annotations

import base64
import datetime
import enum
import pathlib
import uuid
import zoneinfo
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import attrs

import thena_core
from thena_core import ConversionError
from thena_journal._values import objects

JSON_SCALARS = frozenset([str, int, float, bool, type(None)])


def _write_moment(moment: datetime.datetime) -> list[str | None]:
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None)]


def _read_moment(written: list[Any]) -> datetime.datetime:
    moment, zone = datetime.datetime.fromisoformat(written[0]), written[1]
    return moment.astimezone(zoneinfo.ZoneInfo(zone)) if zone else moment


_SCALARS: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: ("bytes", lambda data: base64.b64encode(data).decode(), base64.b64decode),
    complex: ("complex", str, complex),
    datetime.date: ("date", str, datetime.date.fromisoformat),
    datetime.datetime: ("datetime", _write_moment, _read_moment),
    datetime.time: ("time", str, datetime.time.fromisoformat),
    datetime.timedelta: (
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    Decimal: ("decimal", str, Decimal),
    type(pathlib.Path()): ("path", str, pathlib.Path),
    uuid.UUID: ("uuid", str, uuid.UUID),
}
_SCALAR_READERS = {name: read for name, _, read in _SCALARS.values()}
_COLLECTIONS: dict[str, Any] = {each.__name__: each for each in (tuple, set, frozenset)}
MAPPINGS: dict[str, Any] = {each.__name__: each for each in (dict, Counter, OrderedDict)}
# By their public names and without their defaults, so that later releases can read them.
_OURS = {
    getattr(thena_core, name): f"thena.{name}"
    for name in ("Image", "Message", "Opaque", "Reply", "ToolCall", "ToolResult", "Usage")
}
_DEFAULTS = {cls: [(each.name, each.default) for each in attrs.fields(cls)] for cls in _OURS}
_OURS_BY_NAME = {name: cls for cls, name in _OURS.items()}
_FACTORIES: dict[str, Any] = {
    each.__name__: each for each in (bool, Counter, deque, dict, float, int, list, set, str)
} | {"None": None}

IMMUTABLE = JSON_SCALARS | _SCALARS.keys() | _OURS.keys() | {frozenset}


class Codec:
    """`data` is written as a reference, and read as the `data` of the run that reads it."""

    def __init__(self, data: object = None, redact: Callable[[str], str] = str) -> None:
        self.data, self._redact = data, redact
        self._classes: dict[str, Any] = {}

    def write(self, value: Any) -> Any:
        try:
            return self._write(value)
        except RecursionError:
            raise ConversionError("it contains itself, or is nested too deeply") from None

    def _write(self, value: Any) -> Any:
        cls = type(value)
        if cls in JSON_SCALARS:
            return value
        if value is self.data:
            return {"$": "data"}
        if cls is list:
            return list(map(self._item, value))
        if cls is dict and "$" not in value and {str}.issuperset(map(type, value)):
            return {key: self._item(each) for key, each in list(value.items())}
        name, written = self._tagged(cls, value)
        return {"$": name, "value": written}

    def _item(self, value: Any) -> Any:
        """A value inside another, which a subclass may know already."""
        return self._write(value)

    def _tagged(self, cls: Any, value: Any) -> tuple[str, Any]:
        if cls in _OURS:
            return _OURS[cls], {
                name: each
                if type(each) in JSON_SCALARS
                else self._write(list(each) if type(each) is tuple else each)
                for name, default in _DEFAULTS[cls]
                if (each := getattr(value, name)) != default
            }
        if cls in _SCALARS:
            return _SCALARS[cls][0], _SCALARS[cls][1](value)
        if cls in _COLLECTIONS.values():
            items = self._write(list(value))
            return cls.__name__, items if cls is tuple else sorted(items, key=repr)
        if cls in MAPPINGS.values():
            return cls.__name__, [self._write(list(pair)) for pair in list(value.items())]
        if cls is deque:
            return "deque", [value.maxlen, self._write(list(value))]
        if cls is defaultdict and value.default_factory in _FACTORIES.values():
            factory = getattr(value.default_factory, "__name__", "None")
            return "defaultdict", [factory, self._write(dict(value))]
        return objects.name_of(cls), self._write(self._contents(value))

    def _contents(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return value.value
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return list(value)
        if isinstance(value, Exception):
            return objects.fields_of_error(value, self._redact)
        if objects.is_record(value):
            return objects.fields_of(value)
        raise ConversionError(f"it holds a {type(value).__name__}, which is not plain data")

    def read(self, written: Any) -> Any:
        if type(written) is list:
            return [self.read(each) for each in written]
        if type(written) is not dict:
            return written
        if "$" not in written:
            return {key: self.read(each) for key, each in written.items()}
        try:
            return self._untagged(written["$"], written.get("value"))
        except ConversionError:
            raise
        except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise ConversionError(f"a {written['$']} cannot be made again: {error}") from None

    def _untagged(self, name: str, written: Any) -> Any:
        value = self.read(written)
        if name == "data":
            return self.data
        if name in _OURS_BY_NAME:
            return _OURS_BY_NAME[name](**value)
        if name in MAPPINGS:
            return MAPPINGS[name](dict(value))
        if reader := _SCALAR_READERS.get(name) or _COLLECTIONS.get(name):
            return reader(value)
        if name == "deque":
            return deque(value[1], value[0])
        if name == "defaultdict":
            return defaultdict(_FACTORIES[value[0]], value[1])
        return self._instance(name, value)

    def _instance(self, name: str, value: Any) -> Any:
        cls = self._classes.get(name) or self._classes.setdefault(name, objects.class_named(name))
        if issubclass(cls, enum.Enum):
            return cls(value)
        if issubclass(cls, tuple):
            later = cls._fields[len(value) :]
            return cls._make([*value, *[cls._field_defaults[name] for name in later]])
        if issubclass(cls, Exception):
            return objects.make_error(cls, value)
        if objects.can_be_made(cls):
            return objects.make(cls, value)
        raise ConversionError(f"a {cls.__name__} is not plain data")


def written_outcome(codec: Codec, key: str, outcome: Any) -> dict[str, Any]:
    """An error that would come back as another class is `inexact`, and is never restored."""
    written = {key: codec.write(outcome)}
    if key == "error" and objects.make_error(
        type(outcome), objects.fields_of_error(outcome, str)
    ).__class__ is not type(outcome):
        written["inexact"] = True
    return written
