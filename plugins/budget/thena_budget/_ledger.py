"""A ceiling across runs, kept by the application."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Protocol

import attrs

from thena_core import ConfigError, Context, NextChat, Reply, Request, Usage, to_json

_LIMITS = ("max_cost_usd", "max_tokens")
_BYTES_PER_TOKEN = 4


class Ledger(Protocol):
    async def remaining(self, ctx: Context) -> float | Decimal | Mapping[str, float]:
        """The dollars that are left, or `{"max_tokens": ...}`, or both of those by name."""

    async def charge(self, ctx: Context, usage: Usage) -> None:
        """Record what the run has used since the last charge."""


class Account:
    """One run's dealings with the ledger."""

    def __init__(self, ledger: Ledger, ctx: Context) -> None:
        self._ledger, self._ctx = ledger, ctx
        self._charged = _spent(ctx)
        self._estimates: list[Usage] = []
        self._writes: set[asyncio.Task[None]] = set()

    async def remaining(self) -> dict[str, float]:
        left = await self._ledger.remaining(self._ctx)
        named = left if isinstance(left, Mapping) else {"max_cost_usd": left}
        for name, amount in named.items() or [("", None)]:
            # `None` is what a query for an unknown customer gives, so it cannot mean "no limit".
            if name not in _LIMITS or not isinstance(amount, int | float | Decimal):
                raise ConfigError(
                    "The ledger's remaining() must return the dollars that are left, or a dict of "
                    f"numbers with the keys {' or '.join(_LIMITS)}. For no limit, return math.inf."
                )
        return {name: float(amount) for name, amount in named.items()}

    async def chat(self, request: Request, call_next: NextChat) -> Reply:
        """Make one model call, and charge for it."""
        said: list[str] = []
        if pass_on := request.on_text:

            def overhear(text: str) -> None:
                said.append(text)
                pass_on(text)

            request = attrs.evolve(request, on_text=overhear)
        try:
            reply = await call_next(request)
        except asyncio.CancelledError:
            # Usage comes last in a stream. Whoever hangs up just before it must not read for free.
            self._estimates.append(_estimate(request, "".join(said)))
            raise
        await self._charge()
        return reply

    async def _charge(self) -> None:
        now, before = _spent(self._ctx), self._charged
        if now != before or self._estimates:
            usage = sum(self._estimates, _difference(now, before))
            self._charged, self._estimates = now, []
            write = asyncio.create_task(self._ledger.charge(self._ctx, usage))
            self._writes.add(write)
            # The money is spent, so a cancellation or the time limit must not cut the write.
            await asyncio.shield(write)
            self._writes.discard(write)

    async def settle(self) -> None:
        """Charge the rest, and wait for the writes whose callers were cut or saw them fail."""
        try:
            await self._charge()
        finally:
            if self._writes:
                await asyncio.wait(self._writes)
        for write in self._writes:
            write.result()


def _spent(ctx: Context) -> Usage:
    """What an earlier attempt at this run used was charged then."""
    return _difference(ctx.usage, ctx.earlier_usage) if ctx.earlier_usage else ctx.usage


def _difference(now: Usage, before: Usage) -> Usage:
    earlier, totals = attrs.asdict(before), attrs.asdict(now)
    for name, total in totals.items():
        # A total that is known now was known before.
        totals[name] = None if total is None else total - earlier[name]
    return Usage(**totals)


def _estimate(request: Request, said: str) -> Usage:
    """The tokens and cost of a call that was cut. The kernel has counted the call itself."""
    sent = [message.text for message in request.messages]
    sent += [to_json(call.arguments) for each in request.messages for call in each.tool_calls]
    sent += [tool.description + to_json(tool.schema) for tool in request.tools]
    usage = Usage(input_tokens=_tokens("".join(sent)), output_tokens=_tokens(said))
    price = getattr(request.provider, "price", None)
    return attrs.evolve(usage, cost_usd=price.cost(usage)) if price else usage


def _tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)
