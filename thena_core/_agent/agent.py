"""An agent: a model, its instructions and its tools."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import attrs
from typing_extensions import TypeForm, TypeVar

from thena_core._agent.instructions import MarkdownFile, check_text
from thena_core._agent.output import TypedOutput
from thena_core._agent.turns import Turns
from thena_core._calls.providers import check_provider
from thena_core._calls.tool_calls import ends_the_run
from thena_core._calls.tools import Tool, as_tool, by_name
from thena_core._convert.values import convert
from thena_core._errors import ConfigError, require_positive
from thena_core._plugins.dispatch import blame_hook, first, settle
from thena_core._steps.context import Context
from thena_core._steps.step import Step, check_name, record
from thena_core._types.provider import NO_SAMPLING, Provider, Sampling, ToolSpec
from thena_core._types.trace import Kind

Output_co = TypeVar("Output_co", covariant=True, default=str)

Text: TypeAlias = "str | os.PathLike[str]"
ProviderLike: TypeAlias = (
    str | Provider | Callable[[Context], str | Provider | Awaitable[str | Provider]]
)


def _tools(tools: Iterable[Callable[..., Any]]) -> tuple[Tool, ...]:
    if callable(tools) or isinstance(tools, str):
        raise ConfigError("tools= takes a list, also for one tool: tools=[function].")
    return tuple(map(as_tool, tools))


def _sampling(sampling: Sampling | Mapping[str, Any] | None) -> Sampling:
    if sampling is None or isinstance(sampling, Sampling):
        return sampling or NO_SAMPLING
    return convert(sampling, Sampling, "sampling")


def _plugins(plugins: Iterable[object]) -> tuple[object, ...]:
    return tuple(plugins)


@attrs.frozen(eq=False, slots=False, repr=False)
class Agent(Step[Output_co]):
    """Calls the model, runs the tools that it asks for, and repeats until it answers.

    It is immutable and keeps nothing of a run, so any number of runs may share it.
    `attrs.evolve(agent, ...)` makes a variant.
    """

    name: str
    provider: ProviderLike = attrs.field(kw_only=True)
    instructions: Text | Callable[[Context], Text | Awaitable[Text]] = attrs.field(
        default="", kw_only=True
    )
    tools: tuple[Tool, ...] = attrs.field(default=(), kw_only=True, converter=_tools)
    output: TypeForm[Output_co] = attrs.field(default=str, kw_only=True)  # type: ignore[assignment]
    sampling: Sampling = attrs.field(default=None, kw_only=True, converter=_sampling)
    plugins: tuple[object, ...] = attrs.field(default=(), kw_only=True, converter=_plugins)
    tool_choice: str | None = attrs.field(default=None, kw_only=True)
    max_turns: int = attrs.field(default=100, kw_only=True)
    max_fails: int = attrs.field(default=5, kw_only=True)

    _kind: ClassVar[Kind] = "agent"
    _file: MarkdownFile | None = attrs.field(init=False, default=None)
    _typed: TypedOutput | None = attrs.field(init=False, default=None)
    _tools_by_name: dict[str, Tool] = attrs.field(init=False)
    _specs: tuple[ToolSpec, ...] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        check_name(self.name)
        check_provider(self.provider)
        require_positive("max_turns", self.max_turns)
        require_positive("max_fails", self.max_fails)
        object.__setattr__(self, "_tools_by_name", by_name(self.tools))
        object.__setattr__(self, "_specs", tuple(tool.spec for tool in self.tools))
        if isinstance(self.instructions, os.PathLike):
            object.__setattr__(self, "_file", MarkdownFile(self.instructions))
        elif not callable(self.instructions):
            check_text(self.instructions)
        if self.output is not str:
            object.__setattr__(self, "_typed", TypedOutput(self.output))

    def __repr__(self) -> str:
        return f"<agent {self.name}>"

    def walk(self) -> Iterator[Step[Any]]:
        yield self
        for tool in self.tools:
            yield from tool.step.walk() if tool.step else ()

    def _plugins(self) -> Sequence[object]:
        return self.plugins

    def _prepare(self, ctx: Context) -> None:
        ctx.agent = self

    async def _read_instructions(self, ctx: Context) -> str:
        if self._file:
            return self._file.text()
        if isinstance(self.instructions, str):
            return self.instructions
        made = await settle(self.instructions(ctx))  # type: ignore[operator]
        return MarkdownFile(made).text() if isinstance(made, os.PathLike) else check_text(made)

    async def _execute(self, ctx: Context) -> Output_co:
        try:
            answer: Output_co = await Turns(self, ctx, await ctx.provider()).run()
        except Exception as error:
            if ends_the_run(error, ctx) or (answer := await _recover(ctx, error)) is None:
                raise
            ctx.note(recovered_from=error)
            record(ctx, answer)
        return answer


async def _recover(ctx: Context, error: Exception) -> Any:
    try:
        return await first(ctx._hooks.error, ctx, error)
    except Exception as failure:
        if failure is not error:
            blame_hook(ctx, failure)
        raise
