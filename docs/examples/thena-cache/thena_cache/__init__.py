"""Answers a model call from memory when the same one was made before."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from hashlib import sha256

import attrs
from attrs.validators import gt

from thena_core import (
    ConfigError,
    Context,
    NextChat,
    Provider,
    Reply,
    Request,
    Usage,
    from_json,
    hookimpl,
    to_json,
)

__all__ = ["Cache"]

_FREE = Usage(input_tokens=0, cached_tokens=0, cache_write_tokens=0, output_tokens=0, cost_usd=0.0)


@attrs.frozen(eq=False, kw_only=True)
class Cache:
    """`scope` gives the tenant of a run. Runs share replies only when it gives equal values."""

    # Inside what changes a request, such as fallback, and outside budget, as a hit is free.
    order = 95

    scope: Callable[[Context], Hashable] | None = None
    max_age: float = attrs.field(default=3600, validator=gt(0))
    max_bytes: int = attrs.field(default=50_000_000, validator=gt(0))

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        if ctx.plugin(Cache) is not self:  # An agent's or a run's settings win over the app's.
            return await call_next(request)
        provider = await ctx.provider(request.provider)
        key = _Key(self._tenant(ctx), _digest(request), [provider.model, *_settings(provider)])
        # Not on self: a run's `cache={...}` makes a new plugin, and one app may have two loops.
        store = await ctx.resources.get(Cache, _Store)
        if kept := store.get(key, self.max_age):
            ctx.note(cache="hit")
            return from_json(kept, Reply)  # The kernel sends its text to whoever listens.
        reply = await call_next(request)
        if _is_whole(reply):
            # As JSON, so that nobody can change what a later run gets.
            store.put(key, _encoded(attrs.evolve(reply, usage=_FREE)), self.max_bytes)
        return reply

    def _tenant(self, ctx: Context) -> Hashable:
        if self.scope is None and ctx.data is not None:
            raise ConfigError(
                "This run has data, so it may belong to a tenant. Say which runs may share "
                "replies, as in Cache(scope=lambda ctx: ctx.data.tenant)."
            )
        return self.scope(ctx) if self.scope else None


def _encoded(value: object) -> bytes:
    return to_json(value).encode(errors="surrogatepass")  # A model can write half an emoji.


def _digest(request: Request) -> bytes:
    """Of all that is asked. Each turn repeats the conversation, so only its new part is hashed."""
    before, hashed = request.memo.get(Cache, ((), sha256()))
    if request.messages[: len(before)] != before:
        before, hashed = (), sha256()
    for message in request.messages[len(before) :]:
        hashed.update(_encoded(message))
    request.memo[Cache] = request.messages, hashed
    return sha256(hashed.digest() + _encoded(attrs.evolve(request, messages=()))).digest()


def _settings(provider: Provider) -> list[object]:
    """Its server, key, headers and sampling. If they cannot be read, it equals only itself."""
    cls: type = type(provider)
    if not attrs.has(cls):
        return [provider]
    return [cls, *(getattr(provider, field.name) for field in attrs.fields(cls) if field.init)]


def _is_whole(reply: Reply) -> bool:
    """A reply that is cut, refused, empty or broken may go better next time."""
    calls = reply.message.tool_calls
    return (
        reply.finish_reason in ("stop", "tool_calls")
        and bool(calls or reply.message.text.strip())
        and not any(call.problem for call in calls)
    )


@attrs.frozen(repr=False)
class _Key:
    tenant: Hashable
    asked: bytes
    provider: list[object] = attrs.field(hash=False)  # Compared, though it cannot be hashed.


class _Store:
    """The reply that was used longest ago leaves first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[_Key, tuple[bytes, float]] = OrderedDict()
        self._bytes = 0

    def get(self, key: _Key, max_age: float) -> bytes | None:
        kept = self._kept.get(key)
        if kept is None or time.monotonic() - kept[1] > max_age:
            return None
        self._kept.move_to_end(key)
        return kept[0]

    def put(self, key: _Key, reply: bytes, max_bytes: int) -> None:
        if replaced := self._kept.pop(key, None):
            self._bytes -= len(replaced[0])
        if len(reply) <= max_bytes:
            self._kept[key] = reply, time.monotonic()
            self._bytes += len(reply)
        while self._bytes > max_bytes:
            _, (oldest, _) = self._kept.popitem(last=False)
            self._bytes -= len(oldest)
