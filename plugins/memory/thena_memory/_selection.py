"""Which memories a call is about. The `matches` methods define what every store must do."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, TypeGuard

import attrs

from thena_core import ConversionError
from thena_memory._checks import checked_json
from thena_memory._store import Id, Record

Scalar = str | int | float | bool | None

_COMPARE = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def values_of(payload: Mapping[str, Any], key: str) -> list[Scalar]:
    """What `where` sees under a key: a scalar, or the scalars of a list."""
    found = payload.get(key, [])
    values = found if isinstance(found, list) else [found]
    return [value for value in values if not isinstance(value, list | dict)]


@attrs.frozen
class AnyOf:
    """The key has one of these values, of which there is at least one. 1 is 1.0, but not True."""

    key: str
    values: tuple[Scalar, ...]

    def matches(self, payload: Mapping[str, Any]) -> bool:
        return any(
            found == wanted and isinstance(found, bool) == isinstance(wanted, bool)
            for found in values_of(payload, self.key)
            for wanted in self.values
        )


@attrs.frozen
class InRange:
    """The key has a number within `bounds`, whose keys are gt, gte, lt and lte."""

    key: str
    bounds: dict[str, float]

    def matches(self, payload: Mapping[str, Any]) -> bool:
        return any(
            all(_COMPARE[name](float(found), bound) for name, bound in self.bounds.items())
            for found in values_of(payload, self.key)
            if _is_number(found)
        )


@attrs.frozen(kw_only=True)
class Selection:
    """All parts must hold. `None` is any dataset or any id, but `scope` always counts."""

    scope: str
    dataset: str | None = None
    ids: tuple[Id, ...] | None = None
    where: tuple[AnyOf | InRange, ...] = ()

    def matches(self, record: Record) -> bool:
        return (
            record.scope == self.scope
            and self.dataset in (None, record.dataset)
            and (self.ids is None or record.id in self.ids)
            and all(condition.matches(record.payload) for condition in self.where)
        )


def is_empty(selection: Selection) -> bool:
    """Stores are never given an empty list, which some databases read as no condition."""
    lists = [each.values for each in selection.where if isinstance(each, AnyOf)]
    return selection.ids == () or not all(lists)


def read_where(where: Mapping[str, Any] | None) -> tuple[AnyOf | InRange, ...]:
    if where is None:
        return ()
    if not isinstance(where, Mapping):
        raise ConversionError(f"where must be a dict, not a {type(where).__name__}.")
    listed = {k: list(v) if isinstance(v, set | frozenset) else v for k, v in where.items()}
    return tuple(_condition(key, wanted) for key, wanted in checked_json(listed, "where").items())


def _condition(key: str, wanted: Any) -> AnyOf | InRange:
    if isinstance(wanted, dict):
        if wanted and wanted.keys() <= _COMPARE.keys() and all(map(_is_number, wanted.values())):
            return InRange(key, {name: float(bound) for name, bound in wanted.items()})
    else:
        values = wanted if isinstance(wanted, list) else [wanted]
        if not any(isinstance(value, list | dict) for value in values):
            return AnyOf(key, tuple(values))
    raise ConversionError(
        f"where[{key!r}] must be one value, a list of values, or a range of numbers such as "
        "{'gte': 1, 'lt': 5}, whose keys are gt, gte, lt and lte."
    )


def _is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)
