"""The hooks that plugins implement. An implementation names only the arguments that it needs.

chain: a returned value replaces, `None` keeps. first: the first value that is not `None`.
around: not calling `call_next` answers in its place. notify: a failure is logged, no more.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from thena_core._calls.tools import Tool
    from thena_core._steps.context import Context
    from thena_core._types.messages import ToolCall, ToolResult
    from thena_core._types.provider import Provider, Reply, Request
    from thena_core._types.result import Pending
    from thena_core._types.trace import Event, Trace

hookimpl = pluggy.HookimplMarker("thena")
hookspec = pluggy.HookspecMarker("thena")

NextStep = Callable[[], Awaitable[Any]]
NextChat = Callable[["Request"], Awaitable["Reply"]]
NextToolCall = Callable[["ToolCall"], Awaitable["ToolResult"]]

# These run inside calls that cannot wait, such as `ctx.note()`.
PLAIN_HOOKS = ("thena_event", "thena_redact")


@hookspec
def thena_prompt(ctx: Context, prompt: str) -> str | None:
    """chain: the instructions, before each model call."""


@hookspec
def thena_tools(ctx: Context, tools: list[Tool]) -> Sequence[Callable[..., Any]] | None:
    """chain: the tools on offer, before each model call."""


@hookspec
def thena_response(ctx: Context, response: Any) -> Any:
    """chain: an agent's validated answer. `ToolError` sends it back to the model."""


@hookspec
def thena_error(ctx: Context, error: Exception) -> Any:
    """first: an agent failed, and a value becomes its answer."""


@hookspec
def thena_ask(ctx: Context, question: Pending) -> Any:
    """first: `ctx.ask` has no answer yet. A value is the answer, and with none the run pauses."""


@hookspec
def thena_report(report: Trace) -> None:
    """notify: the finished tree, however the run ended."""


@hookspec
def thena_event(event: Event) -> None:
    """notify: each start, note and end of a node. It must not block."""


@hookspec
def thena_step(ctx: Context, call_next: NextStep) -> Any:
    """around: every step. The root's is the whole run."""


@hookspec
def thena_chat(ctx: Context, request: Request, call_next: NextChat) -> Reply:
    """around: one model call. `call_next(request)` may be called again."""


@hookspec
def thena_tool_call(ctx: Context, call: ToolCall, call_next: NextToolCall) -> ToolResult:
    """around: one tool call, with validated arguments."""


@hookspec
def thena_redact(text: str) -> str | None:
    """chain: content on its way to an observer."""


@hookspec
def thena_provider(name: str, model: str) -> Provider | None:
    """first: turns `"name:model"` into a provider."""
