"""Checks the names of one approval against the tools of one run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn, Protocol, runtime_checkable

from thena_approval._selection import Selection, names_of
from thena_core import Agent, ConfigError, Context, Step, Tool


@runtime_checkable
class _OffersTools(Protocol):
    thena_tools: Any


def fail(ctx: Context, message: str) -> NoReturn:
    # Through a stop, so that no handler can swallow it.
    ctx.stop("ConfigError", error=ConfigError(message))


def agents_in(step: Step[Any]) -> list[Agent[Any]]:
    return [each for each in step.walk() if isinstance(each, Agent)]


class Roster:
    """`steps` are those that the approval covers, as far as they are written down."""

    def __init__(self, ctx: Context, selection: Selection, steps: list[Step[Any]]) -> None:
        self._selection, self._steps = selection, steps
        self._missing, self._seen = set(selection.typed), set[str]()
        for step in steps:
            if isinstance(step, Agent):
                self._see(ctx, step.tools)
        self._unwritten = set(self._missing)
        # A resumed run skips the finished agents, whose tools an earlier attempt saw.
        self._missing -= {name for name in self._missing if _memo(name) in ctx.answers}

    def meet(self, ctx: Context) -> None:
        """A step starts, which a function may have brought."""
        if self._missing:
            for agent in agents_in(ctx.step):
                self._see(ctx, agent.tools)

    def offered(self, ctx: Context, tools: list[Tool]) -> None:
        """An agent is about to call its model."""
        self._see(ctx, tools)
        if self._missing and not self._more_may_come(ctx):
            self._refuse(ctx)

    def before(self, ctx: Context) -> None:
        """A tool is about to run, and could be the one that a misspelt name meant."""
        if self._missing:
            step = ctx.tool.step if ctx.tool and len(self._steps) > 1 else None
            # A sub-agent does nothing but through its own tools, and those may be the missing ones.
            if not (isinstance(step, Agent) and _gets_tools(ctx, [step])):
                self._refuse(ctx)
        for name in self._unwritten - self._missing:
            ctx.answers[_memo(name)] = True

    def _see(self, ctx: Context, tools: Iterable[Tool]) -> None:
        for predicate in self._selection.predicates:
            for tool in tools:
                if tool.function == predicate.function:
                    fail(ctx, f"{tool.name} is a tool, and no predicate. Put it in a list.")
        if self._missing:
            names = {tool.name for tool in tools}
            self._seen |= names
            self._missing -= names
        if self._missing:
            self._missing.difference_update(*map(names_of, tools))

    def _more_may_come(self, ctx: Context) -> bool:
        agents = [each for each in self._steps if isinstance(each, Agent)]
        if any(each not in agents and len(list(each.walk())) == 1 for each in self._steps):
            return True  # A function, which may run any agent.
        return len(agents) > 1 and _gets_tools(ctx, agents)

    def _refuse(self, ctx: Context) -> NoReturn:
        from difflib import get_close_matches

        name, known = min(self._missing), sorted(self._seen)
        hint = "".join(f"Did you mean {each!r}? " for each in get_close_matches(name, known, n=1))
        fail(
            ctx,
            f"The approval names {name!r}, and no tool that it covers is known by that name. {hint}"
            f"Known: {', '.join(known) or 'none'}. If that tool comes only later or in some runs, "
            "list its function in place of its name, give the Approval to its agent, "
            f"or use a predicate: tools=lambda call: call.name == {name!r}.",
        )


def _gets_tools(ctx: Context, agents: list[Agent[Any]]) -> bool:
    """Whether a hook could give one of these agents tools that are not written into it."""
    try:
        ctx.plugin(_OffersTools)  # type: ignore[type-abstract]
    except ConfigError:
        return any(isinstance(each, _OffersTools) for agent in agents for each in agent.plugins)
    return True


def _memo(name: str) -> str:
    """A key in `ctx.answers`, which a journal keeps. It is no question's id."""
    return f"approval: found {name}"
