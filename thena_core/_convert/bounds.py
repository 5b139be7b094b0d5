"""Bounds in `Annotated[int, Field(ge=1)]`, as pydantic and annotated-types write them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

# For each attribute: its JSON Schema keyword, its test, and what to say.
_BOUNDS: dict[str, tuple[str, Callable[[Any, Any], object], str]] = {
    "gt": ("exclusiveMinimum", operator.gt, "be above"),
    "ge": ("minimum", operator.ge, "be at least"),
    "lt": ("exclusiveMaximum", operator.lt, "be below"),
    "le": ("maximum", operator.le, "be at most"),
    "multiple_of": ("multipleOf", lambda v, n: round(v / n, 9) % 1 == 0, "be a multiple of"),
    "min_length": ("minLength", lambda value, n: len(value) >= n, "have a length of at least"),
    "max_length": ("maxLength", lambda value, n: len(value) <= n, "have a length of at most"),
    "pattern": ("pattern", lambda value, pattern: re.search(pattern, value), "match"),
}


def bounds_of(metadata: Iterable[Any]) -> dict[str, Any]:
    parts = [part for each in metadata for part in (each, *getattr(each, "metadata", ()))]
    found = ((name, getattr(part, name, None)) for part in parts for name in _BOUNDS)
    return {name: getattr(bound, "pattern", bound) for name, bound in found if bound is not None}


def keywords(bounds: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    kinds = [each.get("type") for each in schema.get("anyOf", [schema])]
    unit = "Items" if "array" in kinds else "Properties" if "object" in kinds else "Length"
    return {
        _BOUNDS[name][0].replace("Length", unit): bound
        for name, bound in bounds.items()
        if isinstance(bound, int | float | str)
    }


def check(bounds: dict[str, Any], value: Any) -> Any:
    for name, bound in bounds.items():
        _, holds, wording = _BOUNDS[name]
        if value is not None and not holds(value, bound):
            raise ValueError(f"must {wording} {bound}")
    return value
