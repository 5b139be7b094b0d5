"""Runs the tools that one reply asks for."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from thena_core._calls.tools import Tool
from thena_core._convert.scalars import JSON_SCALARS
from thena_core._convert.values import copy_json, to_json
from thena_core._errors import ConfigError, ConversionError, FatalToolError, ToolError, suggest
from thena_core._plugins.dispatch import around
from thena_core._runtime.masking import Mask, masked
from thena_core._runtime.together import together
from thena_core._types.messages import Message, ToolCall, ToolResult, copy_with, to_content
from thena_core._types.state import State

if TYPE_CHECKING:
    from thena_core._steps.context import Context

_RESULT = Message(role="tool")
_NOT_RUN = ToolResult(content="This call was not run: the run ended first.", is_error=True)
_INTERRUPTED = ToolResult(
    content="This call was interrupted, and its outcome is unknown.", is_error=True
)


def ends_the_run(error: BaseException, ctx: Context) -> bool:
    """Whether `error` is nothing that a model or an error handler should be asked to absorb."""
    return isinstance(error, FatalToolError | ConfigError) or error in ctx._run.hook_failures


class ToolTurn:
    """The calls of one reply, which run at the same time."""

    def __init__(self, agent_ctx: Context, tools: Mapping[str, Tool], reply: Message) -> None:
        self._reply, self._author = reply, agent_ctx._name
        self._calls = [Invocation(agent_ctx, tools, call) for call in reply.tool_calls]

    def run(self) -> Awaitable[object]:
        calls = self._calls
        return calls[0].run() if len(calls) == 1 else together([call.run for call in calls])

    def messages(self) -> list[Message]:
        """The reply, and what each call's result is so far."""
        author = self._author
        whole = [copy_with(self._reply, {"author": author})]
        for each in self._calls:
            content, is_error, call_id = each.result.content, each.result.is_error, each.call.id
            said = {"content": content, "call_id": call_id, "is_error": is_error, "author": author}
            whole.append(copy_with(_RESULT, said))
        return whole

    def add_to(self, state: State) -> None:
        state.history += self.messages()


class Invocation:
    """One call. Its `result` is true at every moment, so a run may end at any of them."""

    def __init__(self, agent_ctx: Context, tools: Mapping[str, Tool], call: ToolCall) -> None:
        self._tools = tools
        self.call = call
        self._ctx, tool = agent_ctx, tools.get(call.name)
        if agent_ctx._watched or agent_ctx._hooks.tool_call or (tool and tool._binding.contexts):
            # A name that the model made up is content, and must not reach observers unmasked.
            self._ctx = agent_ctx._child("tool", call.name if tool else "unknown_tool")
            self._ctx._subject, self._ctx._tools = (call,), tools
        self.result = _NOT_RUN

    async def run(self) -> None:
        ctx, call = self._ctx, self.call
        ctx._run.checkpoint()
        if ctx._watched:
            ctx._begin({"call_id": call.id, "arguments": call}, {"source": call.source})
        try:
            self.result = await (self._hooked() if ctx._hooks.tool_call else self._execute(call))
        except ToolError as error:
            self.result = ToolResult(content=str(error), is_error=True)
        except BaseException as error:
            if ctx._watched:
                ctx._end_early(error)
            raise
        if ctx._watched:
            ctx._end({"result": self.result.content}, "failed" if self.result.is_error else "done")

    async def _hooked(self) -> ToolResult:
        # A guard must see the 500 that will run, and not the "500" that the model wrote.
        sent = self.call
        validated = self._validate(sent)[1]
        if not JSON_SCALARS.keys() >= set(map(type, validated.values())):
            validated = json.loads(to_json(validated))

        async def execute(call: ToolCall) -> ToolResult:
            self._ctx._run.checkpoint()
            unchanged = call.name == sent.name and call.arguments == validated
            try:
                return await self._execute(sent if unchanged else call)
            except ToolError as error:
                return ToolResult(content=str(error), is_error=True)

        shown = ToolCall(
            id=sent.id, name=sent.name, arguments=copy_json(validated), source=sent.source
        )
        result = await around(self._ctx._hooks.tool_call, self._ctx, execute, shown)
        if not isinstance(result, ToolResult):
            raise ConfigError(
                f"A thena_tool_call hook returned a {type(result).__name__}. "
                "Return a ToolResult, such as the one from `await call_next(call)`."
            )
        return result

    def _validate(self, call: ToolCall) -> tuple[Tool, dict[str, Any]]:
        tool = self._tools.get(call.name)
        if tool is None:
            hint = suggest(call.name, self._tools, "On offer")
            raise ToolError(f"There is no tool named {call.name!r}. {hint}")
        if call.problem:
            raise ToolError(f"{call.problem} The tool did not run.")
        try:
            return tool, tool._binding.reader.read(call.arguments)
        except ConversionError as error:
            raise ToolError(f"Invalid arguments for {tool.name}. {error}") from None

    async def _execute(self, call: ToolCall) -> ToolResult:
        ctx = self._ctx
        tool, values = self._validate(call)
        for meter in ctx._meters:
            meter.tool_calls += 1
        self.result = _INTERRUPTED
        ctx.tool_started = ctx._kind == "tool"
        try:
            function = tool._binding.bind(values, ctx)
            work = function() if tool._binding.is_async else self._in_a_thread(function)
            value = await (work if tool.timeout is None else _within(tool, work))
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            return _INTERRUPTED  # Something that the tool awaited was cancelled, not the run.
        except (Exception, SystemExit) as error:
            if isinstance(error, ToolError) or ends_the_run(error, ctx):
                raise
            raise ToolError(self._describe(error)) from error
        if isinstance(value, ToolResult):
            return value
        try:
            return ToolResult(content=to_content(value))
        except ConversionError as error:
            raise ToolError(f"The tool ran, but its result is lost. {error}") from None

    async def _in_a_thread(self, function: Callable[[], Any]) -> Any:
        value = await self._ctx._run.workers.run(function)
        return await value if isawaitable(value) else value

    def _describe(self, error: BaseException) -> str:
        said = masked(self._ctx._mask, Mask.text, str(error))
        return f"{type(error).__name__}: {said}" if said else type(error).__name__


async def _within(tool: Tool, work: Any) -> Any:
    try:
        async with asyncio.timeout(tool.timeout) as deadline:
            return await work
    except TimeoutError:
        if not deadline.expired():
            raise
        raise ToolError(
            f"{tool.name} timed out after {tool.timeout:g} s, and its outcome is unknown."
        ) from None
