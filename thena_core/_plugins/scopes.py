"""Which plugins are in force for an app, a run and an agent."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from thena_core._errors import ConfigError
from thena_core._plugins.dispatch import Hooks, first
from thena_core._plugins.options import Catalog, Option
from thena_core._plugins.registry import Registry
from thena_core._types.provider import Provider
from thena_core._types.resources import Resources

_MAX_REMEMBERED_PROVIDERS = 256


class PluginSet:
    """An app's plugins or, given the app's as `base`, those of a run that changes them."""

    def __init__(
        self, plugins: Iterable[object], options: Mapping[str, Any], base: PluginSet | None = None
    ) -> None:
        self._registry: Registry = base._registry if base else Registry()
        self._catalog: Catalog = base._catalog if base else Catalog()
        inherited = base._options if base else {}
        own = {
            name: self._catalog.option(name, value, inherited.get(name))
            for name, value in options.items()
            if value is not None
        }
        listed = list(plugins)
        if base is None:
            for name in self._catalog.automatic:
                if name not in own and not any(self._catalog.names(name, each) for each in listed):
                    own[name] = self._catalog.option(name, True)
        self._options: dict[str, Option] = inherited | own
        in_force = listed + [each.plugin for each in own.values() if each.plugin is not None]
        from_app = base.hooks.plugins if base else []
        in_force += [each for each in from_app if not self._replaces(own, inherited, each)]

        self.hooks: Hooks = Hooks(self._registry, in_force)
        self.raw = "redact" in self._options and self._options["redact"].written is False
        known = set(map(id, from_app))
        self.to_enter = [each for each in _managed(self.hooks.plugins) if id(each) not in known]
        self._by_agent: weakref.WeakKeyDictionary[object, Hooks] = weakref.WeakKeyDictionary()
        self._providers: dict[tuple[Hooks, str], tuple[Provider, list[object]]] = {}
        self._provider_plugins: dict[str, Hooks] = base._provider_plugins if base else {}

    def with_options(self, options: Mapping[str, Any]) -> PluginSet:
        """The plugins of a new app. An option changes a listed plugin of its class."""
        base = copy.copy(self)
        base._options = dict(self._options)
        for name in options.keys() - self._options.keys():
            if len(listed := self.named(name)) == 1:
                base._options[name] = Option(listed[0], listed[0])
        made = PluginSet((), options, base)
        made.to_enter, made._provider_plugins = list(_managed(made.hooks.plugins)), {}
        return made

    def named(self, name: str) -> list[object]:
        return [each for each in self.hooks.plugins if self._catalog.names(name, each)]

    def _replaces(self, own: dict[str, Option], app: dict[str, Option], plugin: object) -> bool:
        return any(
            (name in app and app[name].plugin is plugin and not _adds(option, app[name]))
            or (option.plugin is None and self._catalog.names(name, plugin))
            for name, option in own.items()
        )

    def for_agent(self, agent: object, plugins: Sequence[object]) -> Hooks:
        hooks = self._by_agent.get(agent)
        if hooks is None:
            hooks = self._by_agent[agent] = Hooks(self._registry, [*plugins, *self.hooks.plugins])
            # The run reports to its own plugins, and the agent reports its part to these.
            hooks.report = Hooks(self._registry, self._new(plugins)).report
        return hooks

    async def open(self, plugins: Sequence[object], resources: Resources) -> None:
        """Enter, once for the app, those of an agent's plugins that are not entered already."""
        for plugin in _managed(self._new(plugins)):
            await enter(plugin, resources)

    def _new(self, plugins: Sequence[object]) -> list[object]:
        return [each for each in plugins if id(each) not in map(id, self.hooks.plugins)]

    async def provider(self, written: str, hooks: Hooks, resources: Resources) -> Provider:
        """The provider for `"name:model"`."""
        found = self._providers.get((hooks, written))
        if found is None:
            if len(self._providers) >= _MAX_REMEMBERED_PROVIDERS:
                self._providers.clear()
            found = await self._find_provider(written, hooks, resources)
            self._providers[hooks, written] = found
        provider, to_open = found
        if to_open:
            await self.open(to_open, resources)
        return provider

    async def _find_provider(
        self, written: str, hooks: Hooks, resources: Resources
    ) -> tuple[Provider, list[object]]:
        name, _, model = written.partition(":")
        provider, source = await first(hooks.provider, name, model), []
        if provider is None and name not in self._options:
            # The prefix alone names a plugin, which is then loaded with its defaults.
            if name not in self._provider_plugins:
                plugin = self._catalog.option(name, True).plugin
                self._provider_plugins[name] = Hooks(self._registry, [plugin])
            named = self._provider_plugins[name]
            await self.open(source := named.plugins, resources)
            provider = await first(named.provider, name, model)
        if provider is None:
            raise ConfigError(
                f"No plugin gave a provider for {written!r}: "
                f"{name!r} is switched off or is not a provider."
            )
        return provider, list(_managed(source))


def _adds(option: Option, base: Option) -> bool:
    """A guard stays beside a run's whole new one. `with_option` has merged a dict already."""
    is_whole = option is not base and option.written not in (None, False)
    return is_whole and getattr(base.plugin, "additive", False)


async def enter(plugin: AbstractAsyncContextManager[Any], resources: Resources) -> None:
    # The open plugin is kept alive, so no other object can get its id.
    await resources.get(("thena.plugin", id(plugin)), lambda: plugin)


def _managed(plugins: Iterable[object]) -> list[AbstractAsyncContextManager[Any]]:
    return [plugin for plugin in plugins if isinstance(plugin, AbstractAsyncContextManager)]
