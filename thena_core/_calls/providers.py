"""From what an agent names as its provider to the object that is called."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from thena_core._errors import ConfigError
from thena_core._plugins.dispatch import settle
from thena_core._types.provider import Provider

if TYPE_CHECKING:
    from thena_core._steps.context import Context


def check_provider(provider: object) -> None:
    if isinstance(provider, str):
        if not all(provider.partition(":")):
            raise ConfigError(
                f'The provider {provider!r} must be "plugin:model", such as "ollama:qwen3".'
            )
    elif isinstance(provider, type) or not (_is_provider(provider) or callable(provider)):
        raise ConfigError(
            'A provider is "plugin:model", a function of the context, or an object with name, '
            f"model and chat. Got {getattr(provider, '__name__', type(provider).__name__)}."
        )


def _is_provider(value: object) -> bool:
    return hasattr(value, "chat") and hasattr(value, "model") and hasattr(value, "name")


async def resolve_provider(ctx: Context, provider: Any) -> Provider:
    if callable(provider) and not _is_provider(provider):
        function = provider
        # Parallel branches may ask at the same moment, and the function is called once a run.
        lock, made = ctx.local((id(function), "provider"), lambda: (asyncio.Lock(), [function]))
        async with lock:
            if len(made) == 1:
                made.append(await settle(function(ctx)))
        provider = made[1]
    if isinstance(provider, str):
        check_provider(provider)
        provider = await ctx._run.plugins.provider(provider, ctx._hooks, ctx.resources)
    if not _is_provider(provider):
        raise ConfigError(f"Expected a provider, and got a {type(provider).__name__}.")
    found: Provider = provider
    return found
