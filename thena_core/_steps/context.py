"""What steps, tools and hooks are handed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, overload

import attrs
from typing_extensions import TypeVar

from thena_core._calls.chat import Chat
from thena_core._calls.providers import resolve_provider
from thena_core._calls.tools import Tool
from thena_core._convert.values import copy_json, to_json
from thena_core._errors import ConfigError, Paused, Stopped
from thena_core._plugins.dispatch import Hooks, first, settle
from thena_core._runtime.execution import Branch, Ending, Execution
from thena_core._runtime.position import Position
from thena_core._steps.forks import Map, run_child
from thena_core._steps.step import Step, StepLike
from thena_core._types.messages import ToolCall
from thena_core._types.provider import Provider, Reply, Request
from thena_core._types.resources import Resources
from thena_core._types.result import Pending
from thena_core._types.state import State
from thena_core._types.trace import Kind
from thena_core._types.usage import Usage

if TYPE_CHECKING:
    from thena_core._agent.agent import Agent, ProviderLike

T = TypeVar("T")
Data_co = TypeVar("Data_co", covariant=True, default=Any)
Shared = TypeVar("Shared", default=Any)

_UNSET = object()


class Context(Position, Generic[Data_co, Shared]):
    """One node's view of the run. Thena makes these; `Context[Data, Shared]` types them."""

    shared: Shared
    """The nearest workflow's `shared` object."""
    agent: Agent[Any] | None
    """The agent whose node, model call or tool call this is."""
    step: Step[Any]
    """The step whose node, model call or tool call this is."""
    tool_started = False
    """Whether this tool call got past every hook, so that its tool may have done something."""
    questions = 0
    """How many times this node has called `pause` or `ask`."""
    _branch: Branch
    _tools: Mapping[str, Tool]
    _restored = False
    _subject: tuple[object, ...] = ()

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def data(self) -> Data_co:
        """The run's `data`, which Thena never sends, records or stores."""
        data: Data_co = self._run.data
        return data

    @property
    def state(self) -> State:
        return self._branch.state

    @property
    def prompt(self) -> Any:
        """The prompt of the run, or the one given to the nearest `ctx.run` or `ctx.map`."""
        return self._branch.prompt

    @property
    def output(self) -> Any:
        """The last step's output."""
        return self._branch.output

    @property
    def usage(self) -> Usage:
        """What the whole run has used so far. Calls count when they start."""
        return self._run.usage()

    @property
    def earlier_usage(self) -> Usage | None:
        """The part of `usage` that was restored from an earlier attempt at this run."""
        return self._run.earlier_usage

    @property
    def tool(self) -> Tool | None:
        """The tool of this tool call."""
        call = self._call()
        return self._tools.get(call.name) if call else None

    @property
    def answers(self) -> dict[str, Any]:
        """The answers that the run was given or has asked for, by pending id."""
        return self._run.answers

    @property
    def pending(self) -> tuple[Pending, ...]:
        """The questions that the run has paused for so far."""
        return tuple(self._run.pending)

    @property
    def resources(self) -> Resources:
        return self._run.resources

    def local(self, key: Hashable, factory: Callable[[], T]) -> T:
        """A plugin's state for this run, made on first use."""
        kept = self._run.locals
        value: T = kept[key] if key in kept else kept.setdefault(key, factory())
        return value

    def keep(self, key: Hashable, value: object) -> None:
        """Keep what was worked out from this history, for a loop's next round to go on from.

        Branches that start from here share the value, so keep a new one and do not change it.
        """
        self._branch.kept[key] = value

    def kept(self, key: Hashable) -> Any:
        """What was last kept on this branch or the nearest one that it came from, or `None`."""
        branch = self._branch
        while key not in branch.kept and branch.parent:
            branch = branch.parent
        return branch.kept.get(key)

    def plugin(self, cls: type[T]) -> T:
        """The nearest plugin of this class: the agent's, else the run's, else the app's."""
        return self._hooks.nearest(cls)

    async def provider(self, provider: ProviderLike | None = None) -> Provider:
        """The object for a provider as an `Agent` takes it. By default, the one in use here."""
        provider = provider or self._run.provider or (self.agent.provider if self.agent else None)
        if provider is None:
            raise ConfigError("There is no agent here, so name a provider: Request(provider=...).")
        return await resolve_provider(self, provider)

    async def chat(self, request: Request) -> Reply:
        """A model call of your own, hooked, counted and seen like an agent's."""
        provider = await self.provider(request.provider)
        chat = Chat(self, provider)
        chat.stream_to_caller(request)
        live: dict[str, Any] = {"on_text": chat.on_text, "on_retry": chat.on_retry}
        return await chat.run(
            attrs.evolve(request, provider=provider, resources=self.resources, **live)
        )

    async def run(self, step: StepLike[T], prompt: object = None) -> T:
        """Run a child and return its output."""
        return await run_child(self, step, prompt)

    @overload
    async def map(
        self,
        step: StepLike[T],
        prompts: Iterable[object],
        limit: int | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[T]: ...
    @overload
    async def map(
        self,
        step: StepLike[T],
        prompts: Iterable[object],
        limit: int | None = None,
        return_exceptions: bool = False,
    ) -> list[T | Exception]: ...
    async def map(
        self,
        step: StepLike[Any],
        prompts: Iterable[object],
        limit: int | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Run `step` for each prompt, `limit` at a time, each with a history of its own."""
        return await run_child(self, Map.of(step, prompts, limit, return_exceptions), None)

    def stop(self, reason: str = "stopped", *, error: Exception | None = None) -> NoReturn:
        """End the run: calls under way finish, and nothing new starts.

        With `error`, the caller then gets that raised, past every handler in between.
        """
        self._run.end(Ending("stopped" if error is None else "failed", reason, error))
        raise Stopped(reason)

    def ending(self, error: BaseException) -> Ending:
        """What it means that `error` came out of `call_next`: a stop, a pause or a failure."""
        return self._run.ending_for(error)

    def pause(self, info: Any = None) -> Any:
        """Return the answer that the run was given for this place, or pause the run to ask."""
        return self._answer_to(self._question(info))

    async def ask(self, info: Any = None, ask: Callable[[Pending], Any] | None = None) -> Any:
        """`pause`, unless `ask(question)`, or without it a `thena_ask` hook, gives an answer."""
        question = self._question(info)
        if question.id not in self.answers:
            answer = await (
                settle(ask(question)) if ask else first(self._hooks.ask, self, question)
            )
            if answer is not None:
                self.answers[question.id] = answer
        return self._answer_to(question)

    def restore(
        self, *, prompt: object = _UNSET, output: object = _UNSET, usage: Usage | None = None
    ) -> None:
        """Put back what an earlier attempt at this run had. The history is yours to restore.

        `output` is this step's, in place of running it. `usage` is the whole run's.
        """
        if prompt is not _UNSET:
            self._branch.prompt = prompt
        if output is not _UNSET:
            self._branch.output, self._restored = output, True
        if usage is not None:
            self._run.earlier_usage = usage

    def _call(self) -> ToolCall | None:
        return next((each for each in self._subject if isinstance(each, ToolCall)), None)

    def _question(self, info: Any) -> Pending:
        self.questions += 1
        question, call = f"{self.node.id}?{self.questions}", self._call()
        if call is None:
            return Pending(id=question, tool=None, arguments=None, info=info)
        from hashlib import sha256

        # An answer is for these arguments, and must not fit a call with others.
        signature = to_json([call.name, sorted(call.arguments.items())])
        question += f"-{sha256(signature.encode(errors='surrogatepass')).hexdigest()[:16]}"
        return Pending(id=question, tool=call.name, arguments=copy_json(call.arguments), info=info)

    def _answer_to(self, question: Pending) -> Any:
        if question.id in self.answers:
            return self.answers[question.id]
        self._run.pending.append(question)
        self.note(paused_for=question.info)
        raise Paused(question.id)

    def __repr__(self) -> str:
        return f"<Context {self.node.id}>"

    def _child(self, kind: Kind, name: str) -> Context:
        child: Context = Context(self._run, self, kind, name, self._hooks)
        child.shared, child.agent, child._branch = self.shared, self.agent, self._branch
        child.step = self.step
        return child

    def _for_step(self, step: Step[Any], branch: Branch) -> Context:
        return step_context(self._run, self, step, branch)


def step_context(
    run: Execution, parent: Context | None, step: Step[Any], branch: Branch
) -> Context:
    # An agent's plugins are its own: they do not reach the steps that its tools run.
    plugins = step._plugins()
    hooks: Hooks = run.plugins.for_agent(step, plugins) if plugins else run.plugins.hooks
    ctx: Context = Context(run, parent, step._kind, step.name, hooks)
    ctx.shared, ctx.agent, ctx._branch = parent.shared if parent else None, None, branch
    ctx.step = step
    return ctx
