"""Turns options such as `report={"dir": "out"}` into plugins, through entry points."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from thena_core._convert import signature
from thena_core._convert.hints import Field
from thena_core._convert.values import FieldReader
from thena_core._errors import ConfigError, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class Option(NamedTuple):
    written: object
    plugin: object | None  # `None` is off.


class Catalog:
    """The installed plugins. None is imported until it is named."""

    def __init__(self) -> None:
        from importlib.metadata import entry_points

        installed = entry_points()
        automatic = installed.select(group="thena.auto")
        self.automatic = sorted(automatic.names)
        self._entries: dict[str, list[EntryPoint]] = {}
        for entry in (*installed.select(group="thena"), *automatic):
            self._entries.setdefault(entry.name, []).append(entry)
        self._classes: dict[str, tuple[Any, FieldReader]] = {}

    def option(self, name: str, value: object, base: Option | None = None) -> Option:
        """What `name=value` means, given what the app's option of that name is."""
        if value is False:
            if name != "redact":  # It also means "pass content raw", installed or not.
                self._entry(name, unique=False)
            return Option(value, None)
        cls, settings = self._class(name)
        inherited = base.plugin if base else None
        try:
            if value is True:
                return base if base and inherited is not None else Option(value, cls())
            if isinstance(value, Mapping):
                return _configure(cls, settings.read(value), base)
            if isinstance(value, cls):
                return Option(value, value)
            if hasattr(cls, "from_option"):
                return Option(value, cls.from_option(value))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"The option {name!r} is wrong. {error.args[0]}") from error
        raise ConfigError(
            f"The option {name!r} takes True, False, a dict of settings or a {cls.__name__}, "
            f"not a {type(value).__name__}."
        )

    def names(self, name: str, plugin: object) -> bool:
        """Whether `plugin` is of the class behind `name`. One that is not imported has none."""
        for entry in self._entries.get(name, ()):
            path = (entry.attr or "").split(".")
            cls = reduce(
                lambda at, part: getattr(at, part, None), path, sys.modules.get(entry.module)
            )
            if isinstance(cls, type) and isinstance(plugin, cls):
                return True
        return False

    def _entry(self, name: str, *, unique: bool = True) -> EntryPoint:
        if name not in self._entries:
            raise ConfigError(
                f"No plugin named {name!r} is installed. "
                + suggest(name, self._entries, "Installed")
                + " Thena's plugins are installed by path or git URL, and never by name."
            )
        claims = sorted({_distribution(entry) for entry in self._entries[name]})
        if unique and len(claims) > 1:
            raise ConfigError(
                f"The plugin name {name!r} is claimed by {' and '.join(claims)}. "
                "Uninstall one, or pass the one you mean in plugins=[...]."
            )
        return self._entries[name][0]

    def _class(self, name: str) -> tuple[Any, FieldReader]:
        if name not in self._classes:
            entry = self._entry(name)
            try:
                cls = entry.load()
                if not isinstance(cls, type):
                    raise TypeError(f"{entry.value} is not a class")
            except Exception as error:
                raise ConfigError(
                    f"The plugin {name!r} of {_distribution(entry)} failed to load: "
                    f"{type(error).__name__}: {error}. Repair it, or pass {name}=False."
                ) from error
            self._classes[name] = cls, _settings_of(cls)
        return self._classes[name]


def _configure(cls: Any, settings: dict[str, Any], base: Option | None) -> Option:
    inherited: Any = base.plugin if base else None
    if hasattr(inherited, "with_option"):
        return Option(None, inherited.with_option(settings))
    if base and isinstance(base.written, Mapping):
        settings = {**base.written, **settings}
    elif attrs.has(type(inherited)):
        return Option(None, attrs.evolve(inherited, **settings))
    elif dataclasses.is_dataclass(inherited) and not isinstance(inherited, type):
        return Option(None, dataclasses.replace(inherited, **settings))
    elif base and inherited is not None and base.written is not True:
        raise TypeError(
            f"The app's {cls.__name__} cannot be copied with changes. Pass a whole one."
        )
    return Option(settings, cls(**settings))


def _settings_of(cls: type) -> FieldReader:
    fields, allow_others = [], False
    for parameter in signature.open_parameters(cls):
        if parameter.kind is inspect.Parameter.VAR_KEYWORD:
            allow_others = True
            continue
        try:
            annotation = signature.resolve(_declaring(cls, parameter.name), parameter)
        except NameError:  # Imported for type checkers only, so the class judges the value.
            annotation = Any
        fields.append(Field(parameter.name, annotation, required=False))
    return FieldReader(fields, allow_others=allow_others)


def _declaring(cls: type, name: str) -> type:
    """An inherited field's annotation is written in the words of another module."""
    return next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), cls)


def _distribution(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.value
