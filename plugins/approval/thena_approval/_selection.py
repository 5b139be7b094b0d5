"""Which calls need approval."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import attrs

from thena_approval._callbacks import Callback, settled
from thena_core import ConfigError, Context, Step, Tool, ToolCall

Tools: TypeAlias = str | Iterable[str | Callable[..., Any] | Step[Any]] | Callable[..., Any]


class _Call(ToolCall):
    """As a predicate sees it. `call == "refund"` would be false for ever, and guard nothing."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            raise ConfigError("A predicate is given the call, not its name. Compare call.name.")
        return isinstance(other, ToolCall) and attrs.astuple(self) == attrs.astuple(other)


@attrs.frozen(eq=False)
class Selection:
    typed: frozenset[str] = frozenset()
    """The names that were written as text, and so could be misspelt."""
    names: frozenset[str] = frozenset()
    things: tuple[object, ...] = ()
    predicates: tuple[Callback, ...] = ()

    def __or__(self, other: Selection) -> Selection:
        return Selection(
            self.typed | other.typed,
            self.names | other.names,
            self.things + other.things,
            self.predicates + other.predicates,
        )

    def lists(self, tool: Tool) -> bool:
        if tool.name in self.names:
            return True
        for each in _behind(tool):
            if each in self.things or getattr(each, "__name__", None) in self.names:
                return True
        return False

    async def picks(self, ctx: Context, call: ToolCall) -> bool:
        """Whether a predicate wants this call approved."""
        for predicate in self.predicates:
            arguments = copy.deepcopy(call.arguments)
            shown = _Call(id=call.id, name=call.name, arguments=arguments, source=call.source)
            verdict = await settled(predicate(ctx, shown))
            if verdict is None:  # A forgotten `return` must not remove the guard.
                raise ConfigError(
                    f"The approval's predicate gave None for {call.name}. Return True to ask, "
                    "or False to let the call run, as bool(...) does."
                )
            if verdict:
                return True
        return False


def select(tools: Tools | Selection) -> Selection:
    if isinstance(tools, Selection):
        return tools
    if isinstance(tools, str | Tool | Step):
        tools = [tools]
    if callable(tools):
        return Selection(predicates=(Callback(tools, "tools"),))
    if not isinstance(tools, Iterable):
        raise ConfigError(f"tools= takes a list of tools or a predicate, not {tools!r}.")
    return functools.reduce(Selection.__or__, map(_one, tools), Selection())


def names_of(tool: Tool) -> set[str]:
    return {tool.name, *(getattr(each, "__name__", tool.name) for each in _behind(tool))}


def _one(entry: object) -> Selection:
    if isinstance(entry, str):
        return Selection(typed=frozenset([entry]), names=frozenset([entry]))
    if isinstance(entry, Tool):
        return Selection(names=frozenset([entry.name]), things=(entry.step or entry.function,))
    if isinstance(entry, Step):
        return Selection(names=frozenset([entry.name]), things=(entry,))
    name = getattr(entry, "__name__", None)
    if name == "<lambda>":
        raise ConfigError("A predicate does not go in a list. Write tools=lambda call: ...")
    if not callable(entry):
        raise ConfigError(f"tools= lists names, functions and Tools, and not {entry!r}.")
    # By name too, for a decorator that hides the function.
    return Selection(names=frozenset([name] if name else []), things=(entry,))


def _behind(tool: Tool) -> Iterator[object]:
    """A tool's step, or its function and whatever that wraps."""
    inner: Any = tool.step or tool.function
    while inner is not None:
        yield inner
        if isinstance(inner, functools.partial):
            inner = inner.func
        elif isinstance(inner, Tool):
            inner = inner.function
        else:
            inner = getattr(inner, "__func__", None) or getattr(inner, "__wrapped__", None)
