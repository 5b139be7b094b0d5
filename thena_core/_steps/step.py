"""What all steps have in common: a node, the `thena_step` hook, and a place in the history."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias, TypeVar

import attrs

from thena_core._calls.tools import Tool
from thena_core._convert.signature import name_of
from thena_core._errors import ConfigError, ConversionError, Paused
from thena_core._plugins.dispatch import around, notify_report, settle
from thena_core._plugins.hookspecs import NextStep
from thena_core._runtime.masking import placeholder
from thena_core._types.messages import Content, Message, to_content
from thena_core._types.result import Output_co
from thena_core._types.trace import Event, Kind, Trace

if TYPE_CHECKING:
    from thena_core._steps.context import Context

T = TypeVar("T")
StepLike: TypeAlias = "Step[T] | Callable[[Context[Any, Any]], Awaitable[T]]"

_NOTHING: Any = object()


class Step(Generic[Output_co]):
    """An agent, a workflow, or anything else that can stand in a workflow."""

    __slots__ = ()
    name: str
    _kind: ClassVar[Kind]

    def as_tool(self, description: str) -> Tool:
        """This step as a sub-agent for a model to call, with a history of its own."""

        async def call(prompt: str, ctx: Any) -> Any:
            return await ctx.run(self, prompt)

        prompt = {"type": "string", "description": "The whole task: nothing else is passed on."}
        schema = {
            "type": "object",
            "properties": {"prompt": prompt},
            "required": ["prompt"],
            "additionalProperties": False,
        }
        return Tool(self.name, description, schema, call, repeatable=True, step=self)

    def walk(self) -> Iterator[Step[Any]]:
        """This step and those that are written into it. What a function will run is not known."""
        yield self

    async def _execute(self, ctx: Context) -> Output_co:
        raise NotImplementedError

    def _prepare(self, ctx: Context) -> None:
        """Set up the context before hooks see it."""

    def _plugins(self) -> Sequence[object]:
        return ()


@attrs.frozen(eq=False)
class _Function(Step[Any]):
    name: str
    function: Callable[[Context], Any]
    _kind: ClassVar[Kind] = "step"

    async def _execute(self, ctx: Context) -> Any:
        output = await settle(self.function(ctx))
        # A router hands on its child's answer, which the history has already.
        if not (ctx._children and isinstance(output, str) and output is ctx.output):
            record(ctx, output)
        return output


def as_step(step: StepLike[T]) -> Step[T]:
    if isinstance(step, Step):
        return step
    if not callable(step) or isinstance(step, type | Tool):
        raise ConfigError(
            "A step is an Agent, a Workflow, parallel(), loop() or `async def step(ctx)`, "
            f"not a {type(step).__name__}. Several steps are separate arguments: use *steps."
        )
    return _Function(name_of(step), step)


def check_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip():
        raise ConfigError(
            f"The first argument is a name, as text, and not a {type(name).__name__}."
        )


def prompt_content(prompt: object) -> Content:
    if isinstance(prompt, str):
        return prompt
    if isinstance(prompt, bytes):
        raise ConfigError("A prompt cannot be bytes. Decode it, or wrap it in Image(data).")
    if isinstance(prompt, list | tuple) and prompt and all(isinstance(p, str) for p in prompt):
        return "\n\n".join(prompt)
    return to_content(prompt)


def output_content(output: object) -> Content:
    try:
        return to_content(output)
    except ConversionError:
        return placeholder(output)


def record(ctx: Context, output: object) -> None:
    """Put a step's output where later agents will read it."""
    if output is not None:
        message = Message(role="assistant", content=output_content(output), author=ctx._name)
        ctx.state.history.append(message)


async def run_step(step: Step[T], ctx: Context, prompt: object = None) -> T:
    """Run `step` at the node that `ctx` was made for."""
    run, is_root = ctx._run, ctx._parent is None
    if not is_root:
        run.checkpoint()
    reporters = ctx._hooks.report if ctx._hooks is not run.plugins.hooks else []
    reporters = reporters + run.plugins.hooks.report if is_root else reporters
    log: list[Event] = []
    if reporters:
        ctx._listen(log.append)
    if ctx._watched:
        ctx._begin(None if prompt is None else {"prompt": prompt})
    try:
        step._prepare(ctx)
        if plugins := step._plugins():
            await run.plugins.open(plugins, run.resources)
        output: T = await (_hooked(step, ctx) if ctx._hooks.step else _perform(step, ctx))
        if is_root:  # Swallowing a stop or a pause does not undo it.
            run.checkpoint()
            if run.pending:
                raise Paused
    except BaseException as error:
        if ctx._watched:
            ctx._end_early(error)
        raise
    else:
        if ctx._watched:
            ctx._end({"output": output})
        return output
    finally:
        run.finished |= is_root
        if reporters:
            await notify_report(reporters, Trace(run_id=run.id, events=tuple(log)))


async def _perform(step: Step[T], ctx: Context) -> T:
    ctx._run.checkpoint()
    output = ctx._branch.output = await step._execute(ctx)
    return output


async def _hooked(step: Step[Any], ctx: Context) -> Any:
    adopting = [partial(_adopt, hook) for hook in ctx._hooks.step]
    return await around(adopting, ctx, partial(_perform, step, ctx))


async def _adopt(hook: Callable[..., Any], ctx: Context, call_next: NextStep) -> Any:
    """Make a hook's output the step's at once, so that hooks further out see it in the history."""
    produced = _NOTHING

    async def produce() -> Any:
        nonlocal produced
        produced = await call_next()
        return produced

    output = await settle(hook(ctx, produce))
    if produced is _NOTHING and ctx._restored:
        return ctx.output
    if produced is not _NOTHING:
        if output is produced or output is None:
            return produced
        history = ctx.state.history
        if history and history[-1].role == "assistant" and history[-1].author == ctx._name:
            history.pop()
    ctx._branch.output = output
    record(ctx, output)
    return output
