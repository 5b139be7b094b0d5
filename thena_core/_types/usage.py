"""What a run consumed, and what that costs."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import Any

import attrs

amounts_of = attrgetter(
    "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "cost_usd"
)
_NOTHING: tuple[Any, ...] = (0, 0, 0, 0, 0.0)


@attrs.frozen(kw_only=True, slots=False)
class Usage:
    """`None` is unknown, and a sum with an unknown part is unknown too.

    Of `input_tokens`, `cached_tokens` were read from the provider's prompt cache, and
    `cache_write_tokens` were written to it.
    """

    chat_calls: int = 0
    tool_calls: int = 0
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    def __add__(self, other: Usage) -> Usage:
        meter = Meter()
        meter.add(self)
        meter.add(other)
        return meter.read()


class Meter:
    """A running total of `Usage`. Calls count when they start, and amounts when they are known."""

    def __init__(self) -> None:
        self.chat_calls = self.tool_calls = 0
        self.amounts: list[tuple[Any, ...]] = []  # Summed when somebody reads.
        # How many are summed, and their sum. One value, as tools read from their threads.
        self._summed = 0, _NOTHING

    def add(self, usage: Usage) -> None:
        self.chat_calls += usage.chat_calls
        self.tool_calls += usage.tool_calls
        amounts = amounts_of(usage)
        # What involves no model has no tokens that could be unknown.
        if not usage.chat_calls:
            amounts = tuple([each or zero for each, zero in zip(amounts, _NOTHING, strict=True)])
        self.amounts.append(amounts)

    def read(self) -> Usage:
        known, totals = self._summed
        if new := self.amounts[known:]:
            rows = [totals, *new] if known else new
            totals = rows[0] if len(rows) == 1 else _sum(rows)
            self._summed = known + len(new), totals
        sent, cached, written, received, cost = totals
        return Usage(
            chat_calls=self.chat_calls,
            tool_calls=self.tool_calls,
            input_tokens=sent,
            cached_tokens=cached,
            cache_write_tokens=written,
            output_tokens=received,
            cost_usd=cost if cost is None or math.isfinite(cost) else None,
        )


def _sum(rows: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple([None if None in column else sum(column) for column in zip(*rows, strict=True)])


_NOT_NEGATIVE: Any = attrs.validators.optional(attrs.validators.ge(0))


@attrs.frozen(kw_only=True)
class Price:
    """Dollars per million tokens. Where a price for the cache is unset, that of `input` holds."""

    input: float = attrs.field(validator=attrs.validators.ge(0))
    output: float = attrs.field(validator=attrs.validators.ge(0))
    cached_input: float | None = attrs.field(default=None, validator=_NOT_NEGATIVE)
    cache_write: float | None = attrs.field(default=None, validator=_NOT_NEGATIVE)

    def cost(self, usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        return (
            (usage.input_tokens - read - written) * self.input
            + read * (self.input if self.cached_input is None else self.cached_input)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6
