"""The plugin."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import attrs

from thena_core import (
    Agent,
    ConfigError,
    Context,
    NextChat,
    Provider,
    ProviderError,
    ProviderLike,
    Reply,
    Request,
    hookimpl,
)

# Credit or quota that is used up. Asking again cannot help, but the request is not at fault.
_EXHAUSTED = (402, 429)


def _listed(providers: Any) -> tuple[ProviderLike, ...]:
    if providers is None:
        raise ConfigError('Name the providers to try, as in fallback=["ollama:qwen3"].')
    listed: tuple[Any, ...] = (
        tuple(providers) if isinstance(providers, list | tuple) else (providers,)
    )
    for provider in listed:
        Agent("fallback", provider=provider)  # Refuses what no agent would take.
    return listed


@attrs.define(eq=False)
class _Outages:
    """What one run knows. It is not shared, since one tenant's quota says nothing of another's."""

    names_checked: bool = False
    # The provider is kept too, so that no other object can get its id.
    failed_at: dict[Hashable, tuple[float, Provider]] = attrs.Factory(dict)

    def failed_within(self, seconds: float, identity: Hashable) -> bool:
        failure = self.failed_at.get(identity)
        return failure is not None and time.monotonic() - failure[0] < seconds


@attrs.frozen(eq=False)
class Fallback:
    """Tries `providers` in order when a call's own is down, overloaded or out of quota.

    For `rest_seconds` after a failure, that run asks the provider only when all others have failed.
    """

    # Outside the window and the budget, which then see each attempt.
    order: ClassVar[int] = 40

    providers: tuple[ProviderLike, ...] = attrs.field(default=None, converter=_listed)
    rest_seconds: float = attrs.field(default=300, kw_only=True)

    @classmethod
    def from_option(cls, value: ProviderLike | Sequence[ProviderLike]) -> Fallback:
        """What `fallback=value` means."""
        return cls(value)

    def __attrs_post_init__(self) -> None:
        if type(self.rest_seconds) not in (int, float) or not self.rest_seconds >= 0:
            raise ConfigError(
                f"rest_seconds must be a number of 0 or more, not {self.rest_seconds!r}."
            )

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        if ctx.plugin(Fallback) is not self:  # An agent's list replaces the app's.
            return await call_next(request)
        outages = ctx.local(self, _Outages)
        if not outages.names_checked:
            await self._check_names(ctx)
            outages.names_checked = True
        failures: list[tuple[str, ProviderError]] = []
        tried: set[Hashable] = set()
        listed = enumerate((request.provider, *self.providers))
        queue = deque([(position, written, False) for position, written in listed])
        while queue:
            position, written, last_resort = queue.popleft()
            provider = await ctx.provider(written)
            identity = _identity(provider)
            if identity in tried:
                continue
            if not last_resort and outages.failed_within(self.rest_seconds, identity):
                queue.append((position, provider, True))
                ctx.note(skipped=_label(provider, position), cause="it failed earlier in this run")
                continue
            tried.add(identity)
            if provider is not request.provider:
                request = attrs.evolve(request, provider=provider)
            try:
                reply = await call_next(request)
            except ProviderError as error:
                failures.append((_label(provider, position), error))
                if not (error.retryable or error.status in _EXHAUSTED):
                    break
                outages.failed_at[identity] = time.monotonic(), provider
                ctx.note(failed=failures[-1][0], cause=error)
                continue
            outages.failed_at.pop(identity, None)
            if position or last_resort:
                ctx.note(answered_by=_label(provider, position))
            return reply
        raise _as_one(failures)

    async def _check_names(self, ctx: Context) -> None:
        """A misspelt name must show today, and not in the outage that it was written for."""
        for written in self.providers:
            if isinstance(written, str):
                await ctx.provider(written)


def _identity(provider: Provider) -> Hashable:
    """Equal for two objects that ask one server for one model with one key."""
    address = getattr(provider, "base_url", None)
    if not isinstance(address, str):
        return id(provider)
    credentials = repr([getattr(provider, name, None) for name in ("api_key", "headers")])
    return provider.name, provider.model, address.rstrip("/"), credentials


def _label(provider: Provider, position: int) -> str:
    """With its place in the list, since two servers may have one model."""
    name = f"{provider.name}:{provider.model}"
    return f"{name} (fallback {position})" if position else name


def _as_one(failures: list[tuple[str, ProviderError]]) -> ProviderError:
    last = failures[-1][1]
    if len(failures) == 1:
        return last
    causes = "".join(f"\n- {label}: {error}" for label, error in failures)
    retryable = any(error.retryable for _, error in failures)
    error = ProviderError(f"No provider answered.{causes}", status=last.status, retryable=retryable)
    error.__cause__ = ExceptionGroup("Each provider's error", [each for _, each in failures])
    return error
