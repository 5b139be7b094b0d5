"""Objects that are no more than their fields, and how to find their classes again."""

from __future__ import annotations

import copyreg
import dataclasses
import sys
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import attrs

from thena_core import ConversionError


def is_declared(cls: type) -> bool:
    """Whether the class says that it is data, so that it cannot be a client or a connection."""
    return dataclasses.is_dataclass(cls) or attrs.has(cls) or hasattr(cls, "model_fields")


def is_record(value: object) -> bool:
    cls = type(value)
    if cls is SimpleNamespace:
        return True
    # A provider holds its key, and so does pydantic's `SecretStr`.
    has_a_key = callable(getattr(cls, "chat", None)) or hasattr(cls, "get_secret_value")
    if has_a_key or not can_be_made(cls) or isinstance(value, type):
        return False
    if is_declared(cls):
        return not isinstance(value, dict | list | set | str)
    if cls.__module__ != "__main__" and cls.__module__.partition(".")[0] in sys.stdlib_module_names:
        return False
    try:  # Python's own judgement of whether an object has state besides its attributes.
        reduced: Any = object.__reduce_ex__(value, 2)
    except (TypeError, ValueError):
        return False
    maker, arguments, _, *items = reduced
    return maker is vars(copyreg)["__newobj__"] and len(arguments) == 1 and not any(items)


def can_be_made(cls: type) -> bool:
    """Making an object runs none of its code, but dropping one with a finalizer would."""
    return not hasattr(cls, "__del__")


def fields_of(record: Any) -> dict[str, Any]:
    state = object.__getstate__(record)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}


def make(cls: Any, fields: dict[str, Any]) -> Any:
    record = cls.__new__(cls)
    for name, default in _declared_fields(cls).items():
        if name not in fields:  # The class has gained a field since.
            if default is None:
                raise ConversionError(f"{cls.__name__}.{name} is new, and has no default")
            object.__setattr__(record, name, default())
    for name, value in fields.items():
        try:
            object.__setattr__(record, name, value)
        except AttributeError:
            raise ConversionError(f"{cls.__name__} no longer has the field {name}") from None
    return record


def fields_of_error(error: Exception, redact: Callable[[str], str]) -> dict[str, Any]:
    """Its message and its numbers. The other fields can be whole requests, with their keys."""
    fields = {**vars(error), **({"errno": error.errno} if isinstance(error, OSError) else {})}
    kept = {name: each for name, each in fields.items() if isinstance(each, int | float | None)}
    is_one_text = [type(each) for each in error.args] == [str]
    if isinstance(error, ExceptionGroup):
        return {"args": (redact(error.message), list(error.exceptions))}
    if isinstance(error, KeyError) and is_one_text:  # Its text would be quoted twice.
        return {"args": (redact(error.args[0]),), **kept}
    return {"args": (redact(str(error)),), **kept}


def make_error(cls: Any, fields: dict[str, Any]) -> Any:
    """Of the nearest class that can be made of these fields, and can then say its message."""
    for base in cls.__mro__:
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            error = base.__new__(base, *fields["args"])
            for name, value in fields.items():
                object.__setattr__(error, name, value)
            if isinstance(error, Exception) and (str(error) or not fields["args"][0]):
                return error
    raise ConversionError(f"a {cls.__name__} cannot be made again")


def _declared_fields(cls: Any) -> dict[str, Any]:
    """For each field a function that gives its default, or `None`."""
    found: list[tuple[str, Any, Any]]
    if dataclasses.is_dataclass(cls):
        found = [(f.name, f.default, f.default_factory) for f in dataclasses.fields(cls) if f.init]
    elif attrs.has(cls):
        factories = [(f, getattr(f.default, "factory", None)) for f in attrs.fields(cls) if f.init]
        found = [(field.name, field.default, factory) for field, factory in factories]
    else:
        found = [
            (
                name,
                dataclasses.MISSING if field.is_required() else field.default,
                field.default_factory,
            )
            for name, field in getattr(cls, "model_fields", {}).items()
        ]
    return {name: _default(value, factory) for name, value, factory in found}


def _default(value: object, factory: object) -> object:
    if callable(factory):
        return factory
    return None if value is dataclasses.MISSING or value is attrs.NOTHING else lambda: value


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def class_named(name: str) -> type:
    """Only among the classes that the program has already: a record never causes an import."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    # A class inside a function has no path, and a script is also imported under its file's name.
    named = [cls for cls in _all_classes() if cls.__qualname__ == path]
    exact = [cls for cls in named if cls.__module__ == module]
    moved = [cls for cls in named if "__main__" in (module, cls.__module__)]
    if exact or len({cls.__module__ for cls in moved}) == 1:
        return (exact or moved)[-1]
    raise ConversionError(f"the class {path} of {module} is not defined or not imported")


def _all_classes() -> list[type]:
    found: list[Any] = [object]
    for cls in found:
        below: list[type] = type.__subclasses__(cls)
        found += [each for each in below if each.__base__ is cls]
    return found
