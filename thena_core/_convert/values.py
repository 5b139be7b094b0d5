"""Between JSON and typed values: one strict way for arguments, outputs, options and state."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from typing_extensions import TypeForm

from thena_core._convert.hints import Field, members_of
from thena_core._convert.scalars import json_scalars_in
from thena_core._errors import ConversionError, suggest

T = TypeVar("T")

MAX_DEPTH = 64
_MAX_PROBLEMS = 10


def convert(value: Any, annotation: TypeForm[T], name: str = "value") -> T:
    """Make a typed value from plain data, taking only what loses nothing.

    `"5"` and `5.0` are the integer 5, and `2.9` is a `ConversionError` that starts with `name`.
    """
    from thena_core._convert.strict import converter, problems

    try:
        typed: T = converter.structure(value, annotation)  # type: ignore[arg-type]
    except Exception as error:
        _refuse(problems(error, name))
    return typed


class FieldReader:
    """Converts the named values of one signature, into copies, with every problem at once."""

    def __init__(self, fields: Iterable[Field], *, allow_others: bool = False) -> None:
        fields = list(fields)
        self._annotations = {field.name: field.annotation for field in fields}
        # Values of these types are taken as they are, without loading cattrs.
        self._plain = {
            (field.name, member)
            for field in fields
            for member in json_scalars_in(members_of(field.annotation))
        }
        self._required = [field.name for field in fields if field.required]
        self._allow_others = allow_others

    def read(self, values: Mapping[str, Any]) -> dict[str, Any]:
        typed, found = {}, []
        for name, value in values.items():
            if (name, type(value)) in self._plain:
                typed[name] = value
            elif name in self._annotations:
                try:
                    typed[name] = convert(copy_json(value), self._annotations[name], name)
                except ConversionError as error:
                    found.append(str(error))
            elif self._allow_others:
                typed[name] = copy_json(value)
            elif len(found) < _MAX_PROBLEMS:
                found.append(f"{name}: unknown. {suggest(name, self._annotations)}")
        for name in self._required:
            if name not in values:
                found.append(f"{name}: missing")
        if found:
            _refuse(found)
        return typed


def _refuse(found: list[str]) -> NoReturn:
    more = ["and more"] if len(found) > _MAX_PROBLEMS else []
    raise ConversionError("; ".join(found[:_MAX_PROBLEMS] + more)) from None


def to_json(value: Any) -> str:
    """Write plain data, dates, paths, enums, records and pydantic models as JSON."""
    try:
        try:
            return _ENCODER.encode(value)
        except TypeError:
            # The encoder offers no hook for keys, such as dates or enums.
            return _ENCODER.encode(_unstructure(value))
    except Exception as error:
        raise ConversionError(f"Cannot write a {type(value).__name__} as JSON: {error}") from None


def _unstructure(value: Any) -> Any:
    from thena_core._convert.strict import converter

    plain = converter.unstructure(value)
    if plain is value:
        raise TypeError(f"a {type(value).__name__} has no JSON form.")
    return plain


def from_json(text: str | bytes, annotation: TypeForm[T]) -> T:
    """Read what `to_json` wrote."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConversionError(f"Not valid JSON: {error}") from None
    return convert(data, annotation)


def parse_model_json(text: str) -> Any:
    """Parse JSON that a model wrote. Unlike faster parsers, this keeps long integers exact."""
    try:
        value, end = MODEL_DECODER.raw_decode(text := text.strip())
        if end < len(text):
            raise ValueError("more text follows it")
    except RecursionError:
        raise ConversionError(_TOO_DEEP) from None
    except ValueError as error:
        raise ConversionError(f"not valid JSON ({error})") from None
    if len(text) > 2 * MAX_DEPTH:
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [each for each in level if isinstance(each, dict | list)]
        if not level:
            return
        level = [part for each in level for part in (each.values() if type(each) is dict else each)]
    raise ConversionError(_TOO_DEEP)


def copy_json(value: Any) -> Any:
    if type(value) is dict:
        return {key: copy_json(each) for key, each in value.items()}
    if type(value) is list:
        return [copy_json(each) for each in value]
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("numbers must be finite")
    return number


_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_unstructure)
# Not `strict`: models put real line breaks inside strings, and those are unambiguous.
MODEL_DECODER = json.JSONDecoder(strict=False, parse_constant=_finite, parse_float=_finite)
