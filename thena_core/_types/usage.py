"""What a run consumed, and what that costs."""

from __future__ import annotations

from typing import Any

import attrs

_NOTHING = {"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0, "cost_usd": 0.0}


@attrs.frozen(kw_only=True, slots=False)
class Usage:
    """`None` is unknown, and a sum with an unknown part is unknown too.

    `cached_tokens` is the part of `input_tokens` that came from the provider's prompt cache.
    """

    chat_calls: int = 0
    tool_calls: int = 0
    input_tokens: int | None = None
    cached_tokens: int | None = None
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
        self._amounts: dict[str, Any] = dict(_NOTHING)

    def add(self, usage: Usage) -> None:
        self.chat_calls += usage.chat_calls
        self.tool_calls += usage.tool_calls
        self.add_amounts(usage)

    def add_amounts(self, usage: Usage) -> None:
        amounts, more = self._amounts, vars(usage)
        for name, total in amounts.items():
            if total is not None and more[name] is not None:
                amounts[name] = total + more[name]
            elif usage.chat_calls:
                amounts[name] = None

    def read(self) -> Usage:
        return Usage(chat_calls=self.chat_calls, tool_calls=self.tool_calls, **self._amounts)


@attrs.frozen(kw_only=True)
class Price:
    """Dollars per million tokens. Without `cached_input`, cached tokens cost as much as others."""

    input: float = attrs.field(validator=attrs.validators.ge(0))
    output: float = attrs.field(validator=attrs.validators.ge(0))
    cached_input: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(0))
    )

    def cost(self, usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached = usage.cached_tokens or 0
        cached_price = self.input if self.cached_input is None else self.cached_input
        return (
            (usage.input_tokens - cached) * self.input
            + cached * cached_price
            + usage.output_tokens * self.output
        ) / 1e6
