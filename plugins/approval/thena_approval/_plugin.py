"""The plugin."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import attrs

from thena_approval._asking import asker
from thena_approval._callbacks import Callback
from thena_approval._decisions import Decisions
from thena_approval._roster import Roster, agents_in, fail
from thena_approval._selection import Selection, Tools, select
from thena_core import (
    Agent,
    ConfigError,
    Context,
    NextChat,
    NextStep,
    NextToolCall,
    Reply,
    Request,
    Tool,
    ToolCall,
    ToolResult,
    hookimpl,
)

_ABOUT_A_CALL = re.compile(r"\?\d+-\w+$")


@attrs.define(eq=False)
class _Watch:
    """What one approval knows of one run."""

    whole: Roster | None = None
    by_agent: dict[object, Roster] = attrs.Factory(dict)
    was_given_answers: bool = False

    def roster(self, ctx: Context) -> Roster:
        return self.whole or self.by_agent[ctx.agent]


@attrs.frozen(eq=False)
class Approval:
    """Lets a call of one of `tools` run only once a person has said `True`.

    `tools` lists names, functions or `Tool`s, or is a predicate of the call. `ask(question)`
    gives the answer. Without it, a `thena_ask` hook does, or else the run pauses.
    """

    # After the plugins that change a call, so that the person sees what will really run.
    order: ClassVar[int] = 90
    hook_order: ClassVar[Mapping[str, float]] = {"thena_offer": 1000, "thena_earlier_questions": 91}
    additive: ClassVar[bool] = True

    tools: Tools
    ask: Callable[..., Any] | None = None
    _selection: Selection = attrs.field(init=False, repr=False)
    _ask: Callback | None = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.ask is not None and not callable(self.ask):
            raise ConfigError(f"ask= takes a function of the question, not {self.ask!r}.")
        if isinstance(self.tools, Iterator) and not callable(self.tools):
            # A copy of this plugin would find it used up.
            object.__setattr__(self, "tools", tuple(self.tools))
        object.__setattr__(self, "_selection", select(self.tools))
        object.__setattr__(self, "_ask", None if self.ask is None else asker(self.ask))

    @classmethod
    def from_option(cls, value: Tools) -> Self:
        return cls(value)

    def with_option(self, settings: Mapping[str, Any]) -> Self:
        """A run's `tools` are added to the app's."""
        made = attrs.evolve(self, **settings)
        added = made._selection if "tools" in settings else Selection()
        return attrs.evolve(made, tools=self._selection | added)  # type: ignore[arg-type]

    @hookimpl
    def thena_step(self, ctx: Context, call_next: NextStep) -> Awaitable[Any]:
        watch = ctx.local(self, _Watch)
        if watch.whole:
            watch.whole.meet(ctx)
            return call_next()
        if ctx.agent and self in ctx.agent.plugins:
            self._check_sub_agents(ctx, ctx.agent)
            if ctx.agent not in watch.by_agent:
                agents = [each for each in agents_in(ctx.agent) if self in each.plugins]
                watch.by_agent |= dict.fromkeys(agents, Roster(ctx, self._selection, [*agents]))
        else:
            watch.whole = Roster(ctx, self._selection, list(ctx.step.walk()))
        watch.was_given_answers |= any(
            each.startswith(f"{ctx.node.id}/") and _ABOUT_A_CALL.search(each)
            for each in map(str, ctx.answers)
        )
        return call_next()

    # Under another name, or this plugin would pass for one that offers tools.
    @hookimpl(specname="thena_tools")
    def thena_offer(self, ctx: Context, tools: list[Tool]) -> None:
        ctx.local(self, _Watch).roster(ctx).offered(ctx, tools)

    @hookimpl
    def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Awaitable[Reply]:
        # Whatever resumes a run restores its usage before any new call.
        if ctx.local(self, _Watch).was_given_answers and ctx.earlier_usage is None:
            fail(
                ctx,
                f"Nothing has a record of the run {ctx.run_id!r}, so these answers would start it "
                "anew and repeat its calls. To pause and resume, give the app journal=True and "
                "start again. To decide without a pause, use Approval(ask=...).",
            )
        return call_next(request)

    @hookimpl
    async def thena_tool_call(
        self, ctx: Context, call: ToolCall, call_next: NextToolCall
    ) -> ToolResult:
        ctx.local(self, _Watch).roster(ctx).before(ctx)
        decisions, key = ctx.local(Decisions, Decisions), (ctx, id(call))
        approvers = decisions.approved.get(key, [])
        try:
            is_guarded = self.ask not in approvers and await self._guards(ctx, call)
        except Exception as error:
            decisions.give_up(ctx, error)
        if not is_guarded:
            return await call_next(call)
        if refusal := await decisions.refusal(ctx, self._ask):
            return refusal
        decisions.approved[key] = [*approvers, self.ask]
        try:
            return await call_next(call)
        finally:
            decisions.approved.pop(key, None)

    @hookimpl(specname="thena_tool_call")
    async def thena_earlier_questions(
        self, ctx: Context, call: ToolCall, call_next: NextToolCall
    ) -> ToolResult:
        """A call that was put to a person waits for them, whatever a predicate says on resuming."""
        if ctx.answers:
            decisions = ctx.local(Decisions, Decisions)
            while decisions.has_open_question(ctx):
                if refusal := await decisions.refusal(ctx, None):
                    return refusal
        return await call_next(call)

    async def _guards(self, ctx: Context, call: ToolCall) -> bool:
        is_listed = ctx.tool is not None and self._selection.lists(ctx.tool)
        return is_listed or await self._selection.picks(ctx, call)

    def _check_sub_agents(self, ctx: Context, agent: Agent[Any]) -> None:
        """An agent's plugins do not reach them, so its model could get round the guard."""
        for sub_agent in agents_in(agent)[1:]:
            own = [each._selection for each in sub_agent.plugins if isinstance(each, Approval)]
            for tool in sub_agent.tools:
                is_wanted = self._selection.lists(tool) or (self._selection.predicates and not own)
                if is_wanted and not any(each.predicates or each.lists(tool) for each in own):
                    fail(
                        ctx,
                        f"The Approval of the agent {agent.name!r} cannot guard {tool.name} in its "
                        f"sub-agent {sub_agent.name!r}. Give the Approval to the app, or give "
                        "the sub-agent one too.",
                    )
