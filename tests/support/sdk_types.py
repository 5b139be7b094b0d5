"""Checks JSON against an SDK's TypedDicts, which list every field that the service takes."""

import collections.abc
import types
import typing

import typing_extensions


def check_against(annotation, value):
    assert _fits(annotation, value), f"does not fit {annotation}"


def _fits(annotation, value):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(member, value) for member in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(annotation):
        marked = typing_extensions.get_type_hints(annotation, include_extras=True)
        required = {
            name for name, hint in marked.items() if typing.get_origin(hint) is typing.Required
        }
        hints = typing_extensions.get_type_hints(annotation)
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(_fits(hints[name], each) for name, each in value.items())
        )
    if origin is dict:
        return isinstance(value, dict) and all(_fits(arguments[1], each) for each in value.values())
    if origin and issubclass(origin, collections.abc.Iterable):
        return isinstance(value, list) and all(_fits(arguments[0], each) for each in value)
    return isinstance(value, int | float if annotation is float else annotation)
