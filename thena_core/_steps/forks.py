"""Children that run on a branch of their own: `ctx.run`, `ctx.map` and `parallel`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import attrs

from thena_core._calls.tool_calls import ends_the_run
from thena_core._errors import ConfigError, require_positive
from thena_core._runtime.execution import Branch
from thena_core._runtime.together import together
from thena_core._steps.step import Step, StepLike, as_step, prompt_content, run_step
from thena_core._types.messages import Message
from thena_core._types.state import State, merge
from thena_core._types.trace import Kind

if TYPE_CHECKING:
    from thena_core._steps.context import Context

T = TypeVar("T")


class Fork:
    """A child on a branch of its own, whose changes reach the parent when it is joined."""

    def __init__(
        self, parent: Context, step: Step[Any], start: State, prompt: object, *, private: bool
    ) -> None:
        self._parent, self._step, self._start = parent, step, start
        self._prompt, self._private = prompt, private
        prompt = parent.prompt if prompt is None else prompt
        self.branch = Branch(start, prompt, parent.output, parent._branch)
        self._ctx = parent._for_step(step, self.branch)
        parent._branch.under_way[self] = self._add_to

    async def run(self) -> Any:
        self._parent._run.checkpoint()
        start, prompt = self._start, self._prompt
        if self._private and prompt is not None:
            start = attrs.evolve(start, history=[])
        state = start.copy()
        if prompt is not None:
            state.history.append(Message(role="user", content=prompt_content(prompt)))
        self.branch.state = state
        return await run_step(self._step, self._ctx, prompt)

    def join(self) -> None:
        parent = self._parent._branch
        parent.under_way.pop(self)(parent.state)
        if not self._private:
            parent.kept |= self.branch.kept

    def _add_to(self, target: State) -> None:
        start, end = self._start, self.branch.snapshot()
        merge(target.tasks, start.tasks, end.tasks)
        merge(target.memory, start.memory, end.memory)
        if not self._private:
            merge(target.history, start.history, end.history)
            for key in start.extras.keys() - end.extras.keys():
                target.extras.pop(key, None)
            target.extras |= {k: v for k, v in end.extras.items() if v is not start.extras.get(k)}


async def run_child(ctx: Context, step: StepLike[T], prompt: object) -> T:
    # From a tool, or a hook inside an agent, a child must not write into the agent's history.
    private = ctx._kind in ("agent", "chat", "tool")
    fork = Fork(ctx, as_step(step), ctx.state.copy(), prompt, private=private)
    try:
        output: T = await fork.run()
        return output
    finally:
        fork.join()
        if not private:
            ctx._branch.output = fork.branch.output


async def run_forks(forks: list[Fork], jobs: Sequence[Any], limit: int | None = None) -> list[Any]:
    try:
        return await together(jobs, limit)
    finally:
        for fork in forks:
            fork.join()


@attrs.frozen(eq=False)
class Map(Step[list[Any]]):
    step: Step[Any]
    prompts: list[object]
    limit: int | None
    return_exceptions: bool
    name: str = "map"
    _kind: ClassVar[Kind] = "parallel"

    @classmethod
    def of(
        cls, step: StepLike[Any], prompts: Iterable[object], limit: int | None, keep_going: bool
    ) -> Map:
        if isinstance(prompts, str):
            raise ConfigError("ctx.map takes a list of prompts. For one prompt, use ctx.run.")
        if limit is not None:
            require_positive("limit", limit)
        return cls(as_step(step), list(prompts), limit, keep_going)

    async def _execute(self, ctx: Context) -> list[Any]:
        start = ctx.state.copy()
        forks = [Fork(ctx, self.step, start, prompt, private=True) for prompt in self.prompts]
        return await run_forks(forks, [partial(self._one, f, ctx) for f in forks], self.limit)

    async def _one(self, fork: Fork, ctx: Context) -> Any:
        try:
            return await fork.run()
        except Exception as error:
            if not self.return_exceptions or ends_the_run(error, ctx):
                raise
            return error
