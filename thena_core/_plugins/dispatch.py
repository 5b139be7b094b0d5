"""Calls hook implementations, which pluggy cannot do because it cannot await."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, TypeVar

from thena_core._errors import ConfigError, ProviderError, ToolError, log_failure
from thena_core._plugins.registry import Implementation, Registry

if TYPE_CHECKING:
    from thena_core._steps.context import Context
    from thena_core._types.trace import Event, Trace

T = TypeVar("T")


class Hooks:
    """The implementations in force in one scope. `plugins` has the nearest scope first."""

    def __init__(self, registry: Registry, plugins: Sequence[object]) -> None:
        self.plugins = list({id(plugin): plugin for plugin in plugins}.values())
        table = registry.implementations(self.plugins)
        self.prompt = table["thena_prompt"]
        self.tools = table["thena_tools"]
        self.response = table["thena_response"]
        self.error = table["thena_error"]
        self.report = table["thena_report"]
        self.event = table["thena_event"]
        self.step = table["thena_step"]
        self.chat = table["thena_chat"]
        self.tool_call = table["thena_tool_call"]
        self.ask = table["thena_ask"]
        self.redact = table["thena_redact"]
        self.provider = table["thena_provider"]
        self.masked: dict[str, str] = {}  # What these redactors made of texts that runs repeat.

    def nearest(self, cls: type[T]) -> T:
        for plugin in self.plugins:
            if isinstance(plugin, cls):
                return plugin
        raise ConfigError(f"No {cls.__name__} plugin is on. Add one to plugins=[...].")


async def settle(value: Any) -> Any:
    """The result of a user's function, whether that was async or not."""
    return await value if isawaitable(value) else value


async def chain(
    implementations: list[Implementation],
    ctx: Context,
    value: T,
    check: Callable[[Any], T] | None = None,
) -> T:
    try:
        for implementation in implementations:
            replacement = await settle(implementation(ctx, value))
            if replacement is not None:
                value = check(replacement) if check else replacement
    except Exception as error:
        blame_hook(ctx, error)
        raise
    return value


async def first(implementations: list[Implementation], *arguments: object) -> Any:
    for implementation in implementations:
        value = await settle(implementation(*arguments))
        if value is not None:
            return value
    return None


async def around(
    implementations: Sequence[Implementation],
    ctx: Context,
    innermost: Callable[..., Awaitable[T]],
    *subject: object,
) -> T:
    """`subject` is the request or the call. A hook that passes none on passes on its own."""
    from_inside: list[Exception] = []
    try:
        result: T = await _call_from(implementations, ctx, innermost, from_inside, subject)
    except Exception as error:
        if error not in from_inside:
            blame_hook(ctx, error)
        raise
    return result


async def _call_from(
    left: Sequence[Implementation],
    ctx: Context,
    innermost: Callable[..., Awaitable[Any]],
    from_inside: list[Exception],
    received: tuple[object, ...],
    *passed: object,
) -> Any:
    subject = ctx._subject = passed or received
    if left:
        call_next = partial(_call_from, left[1:], ctx, innermost, from_inside, subject)
        value = left[0](ctx, *subject, call_next)
        return await value if isawaitable(value) else value
    try:
        return await innermost(*subject)
    except Exception as error:
        from_inside.append(error)
        raise


def blame_hook(ctx: Context, error: Exception) -> None:
    # A broken guard must fail the run, even from inside a sub-agent. These two are answers.
    if not isinstance(error, ToolError | ProviderError):
        ctx._run.hook_failures.append(error)


def notify_event(implementations: list[Implementation], event: Event) -> None:
    for implementation in implementations:
        try:
            implementation(event)
        except Exception as error:
            log_failure("A thena_event hook failed", error)


async def notify_report(implementations: list[Implementation], trace: Trace) -> None:
    for implementation in implementations:
        try:
            await settle(implementation(trace))
        except Exception as error:
            log_failure("A thena_report hook failed", error)
