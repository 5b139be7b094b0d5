"""Checks plugins against the hook specifications. Only this module uses pluggy's manager."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pluggy

from thena_core._errors import ConfigError, suggest
from thena_core._plugins import hookspecs

Implementation = Callable[..., Any]

SIGNATURES = {
    name: tuple(inspect.signature(spec).parameters)
    for name, spec in vars(hookspecs).items()
    if name.startswith("thena_")
}


class _Hook(NamedTuple):
    name: str
    attribute: str
    arguments: tuple[str, ...]
    rank: int


class Registry:
    """One for each app. It asks pluggy once for each plugin class, as registering is slow."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("thena")
        self._manager.add_hookspecs(hookspecs)
        self._lock = threading.Lock()
        self._by_class: weakref.WeakKeyDictionary[type, list[_Hook]] = weakref.WeakKeyDictionary()

    def implementations(self, plugins: Sequence[object]) -> dict[str, list[Implementation]]:
        """For each hook its implementations, outermost first, taking all of its arguments."""
        found = [(plugin, hook) for plugin in plugins for hook in self._hooks(plugin)]
        found.sort(key=lambda each: (_order(each[0], each[1].attribute), each[1].rank))
        table: dict[str, list[Implementation]] = {name: [] for name in SIGNATURES}
        for plugin, hook in found:
            table[hook.name].append(_taking_all(getattr(plugin, hook.attribute), hook))
        return table

    def _hooks(self, plugin: object) -> list[_Hook]:
        # A module or a namespace holds its hooks itself, so its class says nothing about them.
        if inspect.ismodule(plugin) or any(map(_is_hook_name, getattr(plugin, "__dict__", ()))):
            return self._validate(plugin)
        hooks = self._by_class.get(type(plugin))
        if hooks is None:
            hooks = self._by_class[type(plugin)] = self._validate(plugin)
        return hooks

    def _validate(self, plugin: object) -> list[_Hook]:
        label = getattr(plugin, "__name__", type(plugin).__name__)
        if isinstance(plugin, type):
            raise ConfigError(f"The plugin {label} is a class. Pass an instance: {label}().")
        hooks = []
        for attribute in dir(plugin):
            options = self._manager.parse_hookimpl_opts(plugin, attribute)
            if options is None:
                if _is_hook_name(attribute) and inspect.isroutine(getattr(plugin, attribute)):
                    raise ConfigError(
                        f"{label}.{attribute} would never be called. Put @hookimpl above it "
                        "(from thena_core import hookimpl)."
                    )
            elif hook := _check(f"{label}.{attribute}", plugin, attribute, options):
                hooks.append(hook)
        if not hooks:
            raise ConfigError(
                f"{label} is not a plugin: it has no @hookimpl method. "
                f"The hooks are {', '.join(SIGNATURES)}."
            )
        with self._lock:
            try:
                self._manager.register(plugin, label)
            except pluggy.PluginValidationError as error:
                raise ConfigError(str(error)) from None
            self._manager.unregister(name=label)
        return hooks


def _check(
    label: str, plugin: object, attribute: str, options: pluggy.HookimplOpts
) -> _Hook | None:
    """Refuses what pluggy would accept and then silently get wrong."""
    name, function = options.get("specname") or attribute, getattr(plugin, attribute)
    if name not in SIGNATURES:
        if options.get("optionalhook"):
            return None
        raise ConfigError(f"{label} is not a hook. {suggest(name, SIGNATURES, 'Hooks')}")
    if options.get("wrapper") or options.get("hookwrapper") or _is_generator(function):
        raise ConfigError(
            f"{label} is a pluggy wrapper or a generator, which cannot await. To run code around "
            "a call, use thena_step, thena_chat or thena_tool_call and await call_next."
        )
    if name in hookspecs.PLAIN_HOOKS and inspect.iscoroutinefunction(function):
        raise ConfigError(f"{label} must be a plain def, not async def.")
    parameters = inspect.signature(function).parameters
    for each in parameters.values():
        if each.name not in SIGNATURES[name]:
            hint = suggest(each.name, SIGNATURES[name], "Its arguments")
            raise ConfigError(f"{label} takes {each.name!r}, which the hook does not give. {hint}")
        if each.default is not each.empty or each.kind > each.POSITIONAL_OR_KEYWORD:
            raise ConfigError(
                f"{label} must take {each.name!r} as a plain argument: "
                "with no default, and not keyword-only."
            )
    rank = -1 if options.get("tryfirst") else 1 if options.get("trylast") else 0
    return _Hook(name, attribute, tuple(parameters), rank)


def _is_hook_name(name: str) -> bool:
    return name.startswith("thena_")


def _is_generator(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _order(plugin: object, method: str) -> float:
    order = getattr(plugin, "hook_order", {}).get(method, getattr(plugin, "order", 0))
    if not isinstance(order, int | float):
        raise ConfigError(
            f"{type(plugin).__name__}.order places it among plugins: make it a number."
        )
    return order


def _taking_all(function: Implementation, hook: _Hook) -> Implementation:
    offered = SIGNATURES[hook.name]
    if hook.arguments == offered:
        return function
    positions = [offered.index(name) for name in hook.arguments]
    return lambda *given: function(*[given[position] for position in positions])
