"""Single values: for each type its JSON Schema, and a reader that refuses to lose anything."""

from __future__ import annotations

import base64
import datetime
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

# Takes the value and the wanted type, as a cattrs hook does.
Reader = Callable[[Any, Any], Any]

_WHOLE = re.compile(r"[-+]?[0-9]{1,400}")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_LARGEST_EXACT_FLOAT = 2**53
_KINDS = {str: "text", int: "an integer", float: "a fraction", list: "a list", dict: "an object"}


def mismatch(expected: str, value: object) -> ValueError:
    # The value itself stays out: it may be a key that was put in the wrong field.
    if value is None or isinstance(value, bool):
        got = {None: "null", True: "true", False: "false"}[value]
    else:
        got = _KINDS.get(type(value), type(value).__name__)
    return ValueError(f"expected {expected}, got {got}")


def _read_str(value: Any, _: Any) -> str:
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    raise mismatch("text", value)


def _read_bool(value: Any, _: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    raise mismatch("true or false", value)


def _read_int(value: Any, _: Any) -> int:
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST_EXACT_FLOAT:
        return int(value)
    if isinstance(value, str) and _WHOLE.fullmatch(value):
        return int(value)
    raise mismatch("an integer", value)


def _read_float(value: Any, _: Any) -> float:
    exact = isinstance(value, float) or (type(value) is int and abs(value) <= _LARGEST_EXACT_FLOAT)
    if (exact or (isinstance(value, str) and _NUMBER.fullmatch(value))) and math.isfinite(
        number := float(value)
    ):
        return number
    raise mismatch("a finite number", value)


def _read_none(value: Any, _: Any) -> None:
    if value is not None:
        raise mismatch("null", value)


def _read_decimal(value: Any, cls: Any) -> Any:
    if isinstance(value, cls | int | float | str) and _NUMBER.fullmatch(str(value)):
        return cls(str(value))
    raise mismatch("a decimal number", value)


def _read_duration(value: Any, cls: Any) -> Any:
    return value if isinstance(value, cls) else cls(seconds=_read_float(value, float))


def _from_text(expected: str, parse: Callable[[Any, str], Any]) -> Reader:
    def read(value: Any, cls: Any) -> Any:
        if isinstance(value, str):
            with suppress(ValueError):
                return parse(cls, value)
        elif isinstance(value, cls):
            return value
        raise mismatch(expected, value)

    return read


class Scalar(NamedTuple):
    schema: dict[str, Any]
    read: Reader
    write: Callable[[Any], Any] = str


def _iso(kind: str, example: str) -> Scalar:
    read = _from_text(f"a {kind} such as {example}", lambda cls, text: cls.fromisoformat(text))
    return Scalar({"type": "string", "format": kind}, read, lambda value: value.isoformat())


JSON_SCALARS: dict[Any, Scalar] = {
    str: Scalar({"type": "string"}, _read_str),
    bool: Scalar({"type": "boolean"}, _read_bool),
    int: Scalar({"type": "integer"}, _read_int),
    float: Scalar({"type": "number"}, _read_float),
    type(None): Scalar({"type": "null"}, _read_none),
}

# By name, so that `decimal` and `uuid` are imported only by programs that use them.
_OTHER_SCALARS = {
    ("datetime", "datetime"): _iso("date-time", "2030-01-31T09:30:00Z"),
    ("datetime", "date"): _iso("date", "2030-01-31"),
    ("datetime", "time"): _iso("time", "09:30:00"),
    ("datetime", "timedelta"): Scalar(
        {"type": "number", "description": "Seconds."},
        _read_duration,
        datetime.timedelta.total_seconds,
    ),
    ("decimal", "Decimal"): Scalar({"type": ["string", "number"]}, _read_decimal),
    ("uuid", "UUID"): Scalar(
        {"type": "string", "format": "uuid"}, _from_text("a UUID", lambda cls, text: cls(text))
    ),
    (PurePath.__module__, "PurePath"): Scalar(
        {"type": "string"}, _from_text("a path", lambda cls, text: cls(text))
    ),
    ("builtins", "bytes"): Scalar(
        {"type": "string", "contentEncoding": "base64"},
        _from_text("base64 text", lambda _, text: base64.b64decode(text, validate=True)),
        lambda value: base64.b64encode(value).decode(),
    ),
}


def scalar_of(annotation: Any) -> Scalar | None:
    if not isinstance(annotation, type):
        return None
    if annotation in JSON_SCALARS:
        return JSON_SCALARS[annotation]
    for base in annotation.__mro__:
        if scalar := _OTHER_SCALARS.get((base.__module__, base.__name__)):
            return scalar
    return None


def json_scalars_in(annotations: Iterable[Any]) -> set[type]:
    """Those of `annotations` whose values JSON gives as they are, with nothing to convert."""
    return {each for each in annotations if isinstance(each, type) and each in JSON_SCALARS}
