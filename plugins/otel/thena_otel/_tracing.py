"""The spans of one run."""

from __future__ import annotations

import time
from typing import Any

import attrs
from opentelemetry.trace import SpanKind

from thena_core import (
    Context,
    Message,
    NextChat,
    NextStep,
    NextToolCall,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from thena_otel import _attributes, _content
from thena_otel._recording import Operation, Recorder


@attrs.define(eq=False)
class _Agent:
    """An agent at work. A call that is refused passes no hook, but is found in the history."""

    ctx: Context
    operation: Operation
    offered: tuple[ToolSpec, ...] = ()
    turn: int | None = None
    """Where in the history this turn's reply and results go."""
    seen: set[str] = attrs.Factory(set)
    """The ids of this turn's calls that have reached the hook."""


class Tracing:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._agents: dict[str, _Agent] = {}

    async def step(self, ctx: Context, call_next: NextStep) -> Any:
        with Operation(self._recorder, ctx, *_attributes.of_step(ctx)) as operation:
            if ctx.node.kind != "agent":
                return await call_next()
            agent = self._agents[ctx.node.id] = _Agent(ctx, operation)
            status = "failed"
            try:
                return await call_next()
            except BaseException as error:
                status = ctx.ending(error).status
                raise
            finally:
                del self._agents[ctx.node.id]
                self._show_refused_calls(agent, status)

    def begin_turn(self, ctx: Context, request: Request) -> None:
        if agent := self._agent_above(ctx):
            self._show_refused_calls(agent)
            agent.offered, agent.turn, agent.seen = request.tools, len(ctx.state.history), set()

    async def chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        provider = await ctx.provider(request.provider)
        labels, recorder = _attributes.of_provider(provider), self._recorder
        if agent := self._agent_above(ctx):
            agent.operation.add(lambda: {"gen_ai.provider.name": provider.name})
        kind = SpanKind.INTERNAL if provider.name == "local" else SpanKind.CLIENT
        with Operation(recorder, ctx, f"chat {provider.model}", labels, kind) as operation:
            operation.add(_attributes.of_request, request, provider)
            operation.add_content(_content.of_request, request)
            began = time.perf_counter()
            try:
                reply = await call_next(request)
            except Exception as error:
                labels["error.type"] = _attributes.error_type(error)
                recorder.safely(recorder.count, labels, time.perf_counter() - began, None)
                raise
            labels["gen_ai.response.model"] = reply.model
            recorder.safely(recorder.count, labels, time.perf_counter() - began, reply.usage)
            operation.add(_attributes.of_reply, reply)
            operation.add_content(_content.of_reply, reply)
            return reply

    async def tool(self, ctx: Context, call: ToolCall, call_next: NextToolCall) -> ToolResult:
        if agent := self._agent_above(ctx):
            agent.seen.add(call.id)
        with self._tool_operation(ctx, call.name, call) as operation:
            result = await call_next(call)
            if result.is_error:
                operation.fail("tool_error", lambda: _content.of_result(ctx, result))
            else:
                operation.add_content(
                    lambda ctx: {"gen_ai.tool.call.result": _content.of_result(ctx, result)}
                )
            return result

    def _tool_operation(self, ctx: Context, name: str, call: ToolCall) -> Operation:
        operation = Operation(self._recorder, ctx, *_attributes.of_tool(ctx, name, call))
        operation.add_content(_content.of_call, call)
        return operation

    def _agent_above(self, ctx: Context) -> _Agent | None:
        return self._agents.get(ctx.node.parent.id) if ctx.node.parent else None

    def _show_refused_calls(self, agent: _Agent, status: str = "failed") -> None:
        if agent.turn is None:
            return
        unseen: dict[str | None, ToolCall] = {}
        for message in agent.ctx.state.history[agent.turn :]:
            unseen |= {call.id: call for call in message.tool_calls if call.id not in agent.seen}
            if message.is_error and message.call_id in unseen:
                self._show_refused(agent, unseen[message.call_id], message, status)

    def _show_refused(self, agent: _Agent, call: ToolCall, result: Message, status: str) -> None:
        ctx = agent.ctx
        # A name that the model made up is content.
        name = call.name if any(call.name == t.name for t in agent.offered) else "unknown_tool"
        with self._tool_operation(ctx, name, call) as operation:
            if status == "failed":
                operation.fail("invalid_call", lambda: _content.of_result(ctx, result))
            else:  # The run ended, maybe before the call could begin.
                operation.add(lambda: {"thena.status": status})
