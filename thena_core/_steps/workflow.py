"""Steps made of steps: in sequence, side by side, and in rounds."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar, overload

from thena_core._errors import ConfigError, LimitError, require_positive
from thena_core._plugins.dispatch import settle
from thena_core._steps.context import Context
from thena_core._steps.forks import Fork, run_forks
from thena_core._steps.step import Step, StepLike, as_step, check_name, run_step
from thena_core._types.result import Output_co
from thena_core._types.trace import Kind

T = TypeVar("T")


class _Composite(Step[Output_co]):
    def __init__(self, name: str, steps: Iterable[StepLike[Any]]) -> None:
        check_name(name)
        self.name = name
        self.steps = tuple(map(as_step, steps))
        if not self.steps:
            raise ConfigError(f"{name!r} needs at least one step.")

    def __repr__(self) -> str:
        return f"<{self._kind} {self.name}: {', '.join(step.name for step in self.steps)}>"

    def walk(self) -> Iterator[Step[Any]]:
        yield self
        for step in self.steps:
            yield from step.walk()


async def _in_sequence(ctx: Context, steps: Iterable[Step[Any]]) -> Any:
    for step in steps:
        await run_step(step, ctx._for_step(step, ctx._branch))
    return ctx.output


class Workflow(_Composite[Output_co]):
    """Steps in order. `shared` is called each time the workflow runs, and gives `ctx.shared`."""

    _kind: ClassVar[Kind] = "workflow"

    @overload  # The output is the last step's, unless the steps are unpacked from a list.
    def __init__(
        self,
        name: str,
        *steps: *tuple[*tuple[StepLike[Any], ...], StepLike[Output_co]],
        shared: Callable[[], object] | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self, name: str, *steps: StepLike[Any], shared: Callable[[], object] | None = None
    ) -> None: ...
    def __init__(  # type: ignore[misc]
        self, name: str, *steps: StepLike[Any], shared: Callable[[], object] | None = None
    ) -> None:
        super().__init__(name, steps)
        if shared is not None and not callable(shared):
            raise ConfigError("shared= takes a class, not an instance: each run makes its own.")
        self.shared = shared

    def _prepare(self, ctx: Context) -> None:
        if self.shared is not None:
            ctx.shared = self.shared()

    async def _execute(self, ctx: Context) -> Any:
        return await _in_sequence(ctx, self.steps)


class _Parallel(_Composite):
    _kind: ClassVar[Kind] = "parallel"

    async def _execute(self, ctx: Context) -> list[Any]:
        start = ctx.state.copy()
        forks = [Fork(ctx, step, start, None, private=False) for step in self.steps]
        return await run_forks(forks, [fork.run for fork in forks])


def parallel(*steps: StepLike[Any], name: str = "parallel") -> Step[list[Any]]:
    """Steps at the same time, from one snapshot of the state. The output lists theirs in order."""
    return _Parallel(name, steps)


class _Loop(_Composite):
    _kind: ClassVar[Kind] = "loop"
    until: Callable[[Context], object]
    max_iterations: int
    on_exhausted: Step[Any] | None

    def walk(self) -> Iterator[Step[Any]]:
        yield from super().walk()
        yield from self.on_exhausted.walk() if self.on_exhausted else ()

    async def _execute(self, ctx: Context) -> Any:
        for number in range(1, self.max_iterations + 1):
            ctx._run.checkpoint()
            ctx.note(round=number)
            output = await _in_sequence(ctx, self.steps)
            if await settle(self.until(ctx)):
                ctx.note(ended="until")
                return output
        ctx.note(ended="max_iterations")
        if self.on_exhausted is None:
            raise LimitError(
                f"{self.name!r} ran max_iterations={self.max_iterations} rounds and `until` was "
                "never true. Raise max_iterations, or pass on_exhausted= to go on anyway."
            )
        last_word = await _in_sequence(ctx, [self.on_exhausted])
        return output if last_word is None else last_word


@overload
def loop(
    *steps: *tuple[*tuple[StepLike[Any], ...], StepLike[T]],
    until: Callable[[Context], object | Awaitable[object]],
    max_iterations: int = 10,
    on_exhausted: None = None,
    name: str = "loop",
) -> Step[T]: ...
@overload
def loop(
    *steps: StepLike[Any],
    until: Callable[[Context], object | Awaitable[object]],
    max_iterations: int = 10,
    on_exhausted: Step[Any] | Callable[[Context], object] | None = None,
    name: str = "loop",
) -> Step[Any]: ...
def loop(  # type: ignore[misc]
    *steps: StepLike[Any],
    until: Callable[[Context], object | Awaitable[object]],
    max_iterations: int = 10,
    on_exhausted: Step[Any] | Callable[[Context], object] | None = None,
    name: str = "loop",
) -> Step[Any]:
    """Steps in rounds, until `until(ctx)` is true after a round.

    When the rounds run out, `on_exhausted` runs as a step. If it gives `None`, the last
    round's output stands.
    """
    require_positive("max_iterations", max_iterations)
    if not callable(until):
        raise ConfigError("until= takes a function of the context, such as `lambda ctx: ...`.")
    made = _Loop(name, steps)
    made.until, made.max_iterations = until, max_iterations
    made.on_exhausted = None if on_exhausted is None else as_step(on_exhausted)  # type: ignore[arg-type]
    return made
