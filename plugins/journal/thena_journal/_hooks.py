"""The hooks that put each node through a session."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import attrs

from thena_core import (
    ConfigError,
    Context,
    NextChat,
    NextStep,
    NextToolCall,
    Reply,
    Request,
    Tool,
    ToolCall,
    ToolError,
    ToolResult,
    Usage,
    hookimpl,
)
from thena_journal import _asked
from thena_journal._owners import changing_at_any_moment
from thena_journal._places import Place
from thena_journal._record import Entry
from thena_journal._session import Session


@attrs.define(eq=False)
class Running:
    """A run has one session, which belongs to the outermost plugin that wants one."""

    plugin: SessionHooks | None = None
    session: Session | None = None
    tools_starting: int = 0


class SessionHooks:
    """What `Journal` and `Replay` have in common."""

    __slots__ = ()
    # After approval, so that a call that waits for a person is not in flight. Before budget,
    # which counts on nothing being awaited between it and the call.
    hook_order: ClassVar[Mapping[str, float]] = {"thena_tool_is_about_to_run": 99}

    async def whole_run(self, ctx: Context, running: Running, call_next: NextStep) -> Any:
        """Make `running.session`, and put the root through it."""
        raise NotImplementedError

    def _session(self, ctx: Context) -> Session | None:
        running = ctx.local(Running, Running)
        return running.session if running.plugin is self else None

    @hookimpl
    async def thena_step(self, ctx: Context, call_next: NextStep) -> Any:
        if ctx.agent and self in ctx.agent.plugins:
            raise ConfigError(
                f"The agent {ctx.agent.name!r} has a {type(self).__name__}, which could not see "
                "the rest of the run. Give it to the app or the run."
            )
        running = ctx.local(Running, Running)
        if running.plugin is None:
            running.plugin = self
            try:
                return await self.whole_run(ctx, running, call_next)
            finally:
                running.plugin = running.session = None
        if (session := self._session(ctx)) and (parent := session.parent_of(ctx)):
            asked = _asked.of_step(ctx, parent.prompt, session.codec)
            return await session.attend(ctx, asked, call_next)
        return await call_next()

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        if (session := self._session(ctx)) and (parent := session.parent_of(ctx)):
            asked = _conversation(ctx, parent).asked(request)
            reply: Reply = await session.attend(ctx, asked, partial(call_next, request))
            return reply
        return await call_next(request)

    @hookimpl
    async def thena_tool_call(
        self, ctx: Context, call: ToolCall, call_next: NextToolCall
    ) -> ToolResult:
        async def call_or_refusal() -> ToolResult:
            try:
                return await call_next(call)
            except ToolError as error:  # A guard's refusal is the call's result.
                return ToolResult(content=str(error), is_error=True)
            except BaseException:
                assert session is not None
                place = session.places[ctx.node.id]
                if ctx.questions and not place.is_past_guards:
                    session.add(ctx, {"guarded": place.noted.id, "questions": ctx.questions})
                raise

        if (session := self._session(ctx)) is None:
            return await call_next(call)
        asked = {"arguments": session.codec.write(call.arguments)}
        if ctx.tool and ctx.tool.step:
            asked["delegates"] = True
        result: ToolResult = await session.attend(ctx, asked, call_or_refusal)
        return result

    @hookimpl(specname="thena_tool_call")
    async def thena_tool_is_about_to_run(
        self, ctx: Context, call: ToolCall, call_next: NextToolCall
    ) -> ToolResult:
        session, tool = self._session(ctx), ctx.tool
        if session is None or tool is None:
            return await call_next(call)
        place = session.places[ctx.node.id]
        if ctx.questions < place.noted.guards_questions:  # Its answer may have been a refusal.
            problem = f"has a question before {ctx.node.id!r}, which no plugin asks now"
            session.differ(ctx, ctx.node.id, problem)
        place.is_past_guards = True
        flight = {"running": place.noted.id, "is": True}
        # A sub-agent that goes on where it was is one call, which was counted then.
        is_counted = bool(tool.step and place.noted.children)
        if is_counted:
            ctx.charge(Usage(tool_calls=-1))
        try:
            if not tool.repeatable:
                await _announce(ctx, session, flight)
            with changing_at_any_moment(
                place.trackers if _is_a_thread_with_context(ctx, tool) else []
            ):
                return await call_next(call)
        except BaseException as error:
            if is_counted and not ctx.tool_started:
                ctx.charge(Usage(tool_calls=1))
            # A tool that pauses is written to be run again, and given the answer.
            may_have_acted = ctx.tool_started and ctx.ending(error).status != "paused"
            if not (tool.repeatable or may_have_acted):
                session.add(ctx, {**flight, "is": False})
                await session.commit(ctx)
            raise


def _conversation(ctx: Context, place: Place) -> _asked.Conversation:
    if place.conversation is None:
        key = _asked.Conversation, place.noted.kind, place.noted.name
        place.conversation = _asked.Conversation(
            ctx.kept(key), is_agent=place.noted.kind == "agent"
        )
        ctx.keep(key, place.conversation)
    return place.conversation


async def _announce(ctx: Context, session: Session, flight: Entry) -> None:
    running = ctx.local(Running, Running)
    running.tools_starting += 1
    try:  # The kernel counts a call only as it starts, which is too late for a crash.
        session.add(ctx, {**flight, "usage": session.usage_so_far(ctx, running.tools_starting)})
        await session.commit(ctx)
    finally:
        running.tools_starting -= 1


def _is_a_thread_with_context(ctx: Context, tool: Tool) -> bool:
    known = ctx.local(_is_a_thread_with_context, dict[Tool, bool])
    if tool not in known:
        function, shown = tool.function, tool.schema.get("properties", ())
        known[tool] = not inspect.iscoroutinefunction(function) and any(
            name not in shown for name in inspect.signature(function).parameters
        )
    return known[tool]
