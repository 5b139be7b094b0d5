"""The plugin."""

from __future__ import annotations

import asyncio
import inspect
import math
import time
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NoReturn

import attrs

from thena_budget._ledger import Account, Ledger
from thena_core import (
    ConfigError,
    Context,
    NextChat,
    NextStep,
    NextToolCall,
    Reply,
    Request,
    ThenaError,
    ToolCall,
    ToolResult,
    Usage,
    hookimpl,
)

_HOW_TO_MEASURE = {
    "max_tokens": "reported no usage. Use a server that does, or limit calls or time instead.",
    "max_cost_usd": (
        "has no price, or reported no usage. Give its provider price=Price(input=..., output=...)."
    ),
}


class BudgetExceededError(ThenaError):
    """`limit` is the setting's name and `value` its ceiling. `result.usage` is what was used."""

    limit: str
    value: float


def _ceiling(_: object, field: attrs.Attribute[Any], value: Any) -> None:
    if value is None:
        return
    whole = field.name not in ("max_seconds", "max_cost_usd")
    if (
        type(value) is bool
        or not isinstance(value, int if whole else int | float)
        or not value >= 0
    ):
        kind = "a whole number" if whole else "a number"
        raise ConfigError(f"{field.name} must be {kind} of 0 or more, or None, not {value!r}.")


@attrs.define(eq=False)
class _Tab:
    """What one budget knows of one run."""

    deadline: float
    account: Account | None
    # Counted on admission. The kernel counts a little later, and other calls could slip between.
    chat_calls: int = 0
    tool_calls: int = 0
    exceeded: tuple[str, float] | None = None


@attrs.frozen(eq=False)
class Budget:
    """Each ceiling holds for each run on its own, with its sub-agents. `None` is no ceiling.

    `on_exceeded(limit, value, usage)` may be async. It is called once, as the run ends.
    """

    # Innermost, so that only calls that will really be made are counted.
    order: ClassVar[int] = 100

    max_seconds: float | None = attrs.field(default=None, validator=_ceiling)
    max_chat_calls: int | None = attrs.field(default=None, validator=_ceiling)
    max_tool_calls: int | None = attrs.field(default=None, validator=_ceiling)
    max_tokens: int | None = attrs.field(default=None, validator=_ceiling)
    max_cost_usd: float | None = attrs.field(default=None, validator=_ceiling)
    mode: Literal["stop", "raise"] = "stop"
    on_exceeded: Callable[[str, float, Usage], object] | None = None
    ledger: Ledger | None = None
    _ceilings: dict[str, float] = attrs.field(init=False, repr=False)

    @_ceilings.default
    def _of_tokens_and_cost(self) -> dict[str, float]:
        chosen = {name: getattr(self, name) for name in _HOW_TO_MEASURE}
        return {name: value for name, value in chosen.items() if value not in (None, math.inf)}

    def __attrs_post_init__(self) -> None:
        if self.mode not in ("stop", "raise"):
            raise ConfigError(f'mode must be "stop" or "raise", not {self.mode!r}.')
        methods = (getattr(self.ledger, name, None) for name in ("remaining", "charge"))
        if self.ledger is not None and not all(map(inspect.iscoroutinefunction, methods)):
            raise ConfigError("A ledger needs async remaining(ctx) and async charge(ctx, usage).")

    @hookimpl
    async def thena_step(self, ctx: Context, call_next: NextStep) -> Any:
        if ctx.agent and self in ctx.agent.plugins:
            raise ConfigError(
                f"The agent {ctx.agent.name!r} has a Budget, which could not see its sub-agents "
                "or other steps. Give the Budget to the app or the run."
            )
        tab = self._tab(ctx)
        if ctx.node.parent is not None:
            self._check_time(ctx, tab)
            return await call_next()
        try:
            return await self._within_time(ctx, tab, call_next)
        finally:
            if tab.account:
                await tab.account.settle()
            if tab.exceeded and self.on_exceeded:
                told = self.on_exceeded(*tab.exceeded, ctx.usage)
                if inspect.isawaitable(told):
                    await told

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        tab = self._tab(ctx)
        if tab.account and isinstance(request.provider, str):  # A hook's choice has a price too.
            request = attrs.evolve(request, provider=await ctx.provider(request.provider))
        left = await tab.account.remaining() if tab.account else {}
        # Nothing is awaited from here to the call, which is what makes the count exact.
        for limit, amount in left.items():
            if not amount > 0:
                self._exceed(ctx, tab, "ledger", amount, f"the ledger has no {limit} left")
        usage = self._check_amounts(ctx, tab)
        tab.chat_calls = self._admit(
            ctx, tab, "max_chat_calls", max(tab.chat_calls, usage.chat_calls)
        )
        reply = await (tab.account.chat(request, call_next) if tab.account else call_next(request))
        for limit, ceiling in (left | self._ceilings).items():
            if ceiling < math.inf:
                _amount(ctx, reply.usage, limit, reply.model)
        return reply

    @hookimpl
    async def thena_tool_call(
        self, ctx: Context, call: ToolCall, call_next: NextToolCall
    ) -> ToolResult:
        tab = self._tab(ctx)
        usage = self._check_amounts(ctx, tab)
        tab.tool_calls = self._admit(
            ctx, tab, "max_tool_calls", max(tab.tool_calls, usage.tool_calls)
        )
        return await call_next(call)

    def _tab(self, ctx: Context) -> _Tab:
        def open_tab() -> _Tab:
            seconds = math.inf if self.max_seconds is None else self.max_seconds
            account = None if self.ledger is None else Account(self.ledger, ctx)
            return _Tab(time.monotonic() + seconds, account)

        return ctx.local(self, open_tab)

    async def _within_time(self, ctx: Context, tab: _Tab, call_next: NextStep) -> Any:
        if self.max_seconds is None or self.max_seconds == math.inf:
            return await call_next()
        try:
            async with asyncio.timeout(self.max_seconds) as timeout:
                self._check_time(ctx, tab)
                output = await call_next()
        except Exception:
            # Whatever a step made of being cut, the cause was the time.
            if not timeout.expired():
                raise
        if timeout.expired():
            self._exceed(ctx, tab, "max_seconds", self.max_seconds)
        return output

    def _check_time(self, ctx: Context, tab: _Tab) -> None:
        """The timer cannot fire in a run that never waits."""
        if self.max_seconds is not None and time.monotonic() >= tab.deadline:
            self._exceed(ctx, tab, "max_seconds", self.max_seconds)

    def _check_amounts(self, ctx: Context, tab: _Tab) -> Usage:
        self._check_time(ctx, tab)
        usage = ctx.usage
        for limit, ceiling in self._ceilings.items():
            # Rounded, as ten calls of 0.1 add up to a little under 1.
            if round(_amount(ctx, usage, limit, "An earlier call's model"), 12) >= ceiling:
                self._exceed(ctx, tab, limit, ceiling)
        return usage

    def _admit(self, ctx: Context, tab: _Tab, limit: str, made: int) -> int:
        ceiling = getattr(self, limit)
        if ceiling is not None and made >= ceiling:
            self._exceed(ctx, tab, limit, ceiling)
        return made + 1

    def _exceed(self, ctx: Context, tab: _Tab, limit: str, value: float, why: str = "") -> NoReturn:
        tab.exceeded = tab.exceeded or (limit, value)
        reason = why or f"the budget's {limit}={value} is used up"
        error = None
        if self.mode == "raise":
            error = BudgetExceededError(f"The run was stopped: {reason}.")
            error.limit, error.value = limit, value
        ctx.stop(reason, error=error)


def _amount(ctx: Context, usage: Usage, limit: str, model: str) -> float:
    """How much of `limit` the usage takes. If that is unknown, the run ends."""
    amount = usage.cost_usd
    if limit == "max_tokens":
        sent, received = usage.input_tokens, usage.output_tokens
        amount = None if sent is None or received is None else sent + received
    if amount is None:
        message = f"The budget cannot hold {limit}: {model} {_HOW_TO_MEASURE[limit]}"
        # Through a stop, so that no handler can swallow it and go on spending.
        ctx.stop(message, error=ConfigError(message))
    return amount
