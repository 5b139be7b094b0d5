"""Questions about type annotations, shared by the schema writer and the converter."""

from __future__ import annotations

import dataclasses
import enum
import types
import typing
from collections import abc, deque
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import attrs
from typing_extensions import get_type_hints, is_typeddict

# What a JSON array becomes for each way of writing "many of one type".
_COLLECTIONS: dict[Any, type] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    frozenset: frozenset,
    deque: deque,
    tuple: tuple,
}


class Field(NamedTuple):
    name: str
    annotation: Any
    required: bool
    default: Any = None


def class_of(annotation: Any) -> Any:
    return get_origin(annotation) or annotation


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (typing.Union, types.UnionType)


def is_alias(annotation: Any) -> bool:
    return type(class_of(annotation)).__name__ == "TypeAliasType"


def is_pydantic(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "model_json_schema")


def is_mapping(annotation: Any) -> bool:
    return class_of(annotation) in (dict, abc.Mapping, abc.MutableMapping)


def is_record(annotation: Any) -> bool:
    cls = class_of(annotation)
    return isinstance(cls, type) and (
        attrs.has(cls) or dataclasses.is_dataclass(cls) or is_typeddict(cls)
    )


def members_of(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if is_union(annotation) else (annotation,)


def without_metadata(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def choices_of(annotation: Any) -> list[tuple[Any, Any]] | None:
    """For a `Literal` or an enum: each choice as JSON writes it, and as Python holds it."""
    if get_origin(annotation) is Literal:
        choices = list(get_args(annotation))
    elif isinstance(annotation, enum.EnumMeta):
        choices = list(annotation)
    else:
        return None
    return [(each.value if isinstance(each, enum.Enum) else each, each) for each in choices]


def collection_of(annotation: Any) -> tuple[type, Any] | None:
    """For a collection of any length: the class to build, and the type of its items."""
    cls, arguments = class_of(annotation), get_args(annotation)
    if not isinstance(cls, type) or cls not in _COLLECTIONS or positions_of(annotation):
        return None
    return _COLLECTIONS[cls], arguments[0] if arguments else Any


def positions_of(annotation: Any) -> tuple[Any, ...]:
    """For a tuple of fixed length, named or not: the type at each position."""
    cls, arguments = class_of(annotation), get_args(annotation)
    if cls is tuple:
        return () if ... in arguments else arguments
    if isinstance(cls, type) and issubclass(cls, tuple):
        return tuple(get_type_hints(cls, include_extras=True).values())
    return ()


def fields_of(record: Any) -> list[Field]:
    """The constructor's fields of an attrs class, a dataclass or a `TypedDict`."""
    cls = class_of(record)
    bound = dict(zip(getattr(cls, "__parameters__", ()), get_args(record), strict=False))
    hints = get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    hints = {name: _substitute(hint, bound) for name, hint in hints.items()}
    if attrs.has(cls):
        return [
            Field(
                each.alias, hints.get(each.name, Any), each.default is attrs.NOTHING, each.default
            )
            for each in attrs.fields(cls)
            if each.init
        ]
    if dataclasses.is_dataclass(cls):
        # The default and its factory are the same object only when both are missing.
        return [
            Field(each.name, hints[each.name], each.default is each.default_factory, each.default)
            for each in dataclasses.fields(cls)
            if each.init
        ]
    return [_typed_dict_field(cls, name, hint) for name, hint in hints.items()]


def _typed_dict_field(cls: Any, name: str, hint: Any) -> Field:
    # With postponed annotations `__required_keys__` does not see these markers.
    marker = get_origin(hint)
    if marker in (typing.Required, typing.NotRequired):
        return Field(name, get_args(hint)[0], marker is typing.Required)
    return Field(name, hint, name in cls.__required_keys__)


def _substitute(hint: Any, bound: dict[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return bound.get(hint, Any)
    if get_origin(hint) and (variables := getattr(hint, "__parameters__", ())):
        return hint[tuple(bound.get(variable, Any) for variable in variables)]
    return hint
