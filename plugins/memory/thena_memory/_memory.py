"""The plugin."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import attrs

from thena_core import ConfigError, Context, NextChat, NextStep, Reply, Request, Tool, hookimpl
from thena_memory._access import Access, Opening, guarded
from thena_memory._callers import caller_of, calling
from thena_memory._checks import check_threshold, checked_count, checked_text
from thena_memory._embedding import Embedder, check_embedder
from thena_memory._operations import DEFAULT_DATASET, Operations
from thena_memory._recalled import Recalled
from thena_memory._store import Hit, VectorStore
from thena_memory._tools import memory_tools

_STORE_METHODS = ("space", "create", "upsert", "search", "delete")


@attrs.frozen(eq=False, slots=False)
class Memory(Operations):
    """Text that is found again by meaning. Add it to `plugins`, or use it as `async with`."""

    # Outside ordinary plugins, so that their hooks can use it and see what it adds.
    order: ClassVar[int] = -50

    store: VectorStore = attrs.field(repr=False)  # It may hold a password.
    embedder: Embedder = attrs.field(kw_only=True)
    embedding_model: str | None = attrs.field(default=None, kw_only=True)
    scope: Callable[[Context], str | Awaitable[str]] | None = attrs.field(
        default=None, kw_only=True
    )
    auto_recall: bool = attrs.field(default=False, kw_only=True)
    tools: bool = attrs.field(default=False, kw_only=True)
    tool_prefix: str = attrs.field(default="", kw_only=True)
    agent_dataset: str = attrs.field(default=DEFAULT_DATASET, kw_only=True)
    agent_limit: int = attrs.field(default=5, kw_only=True)
    agent_threshold: float | None = attrs.field(default=None, kw_only=True)
    _openings: dict[asyncio.AbstractEventLoop, Opening] = attrs.field(
        factory=dict, init=False, repr=False
    )

    def __attrs_post_init__(self) -> None:
        if lacking := [name for name in _STORE_METHODS if not hasattr(self.store, name)]:
            raise ConfigError(f"The store is no VectorStore: it lacks {', '.join(lacking)}.")
        if self.scope is not None and not callable(self.scope):
            raise ConfigError(
                "scope must be a function of the context. For one fixed tenant, use for_scope()."
            )
        check_embedder(self.embedder)
        checked_text(self.agent_dataset, "agent_dataset")
        checked_count(self.agent_limit, "agent_limit")
        check_threshold(self.agent_threshold, "agent_threshold")

    def for_scope(self, scope: str) -> ScopedMemory:
        """One tenant's memories, for application code that has no run to say whose they are."""
        return ScopedMemory(self, _checked_scope(scope, "for_scope was given"))

    async def __aenter__(self) -> Self:
        opening = self._openings.setdefault(asyncio.get_running_loop(), Opening())
        opening.users += 1
        try:
            if open_store := getattr(self.store, "open", None):
                await guarded(open_store(opening.resources))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        loop = asyncio.get_running_loop()
        self._openings[loop].users -= 1
        if not self._openings[loop].users:
            await self._openings.pop(loop).resources.aclose()

    @hookimpl
    async def thena_step(self, ctx: Context, call_next: NextStep) -> Any:
        with calling(self, ctx):
            return await call_next()

    @hookimpl
    def thena_tools(self, tools: list[Any]) -> list[Any] | None:
        if not self.tools:
            return None
        return [*tools, *(each for each in self._tools if each not in tools)]

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        if self.auto_recall and ctx.agent:
            recalled = ctx.local((self, await self._tenant(ctx)), Recalled)
            messages = await recalled.added_to(request.messages, ctx, self._relevant)
            request = attrs.evolve(request, messages=messages)
        return await call_next(request)

    @cached_property
    def _tools(self) -> list[Tool]:
        return memory_tools(
            self.tool_prefix,
            lambda text: self.remember(text, dataset=self.agent_dataset),
            self._relevant,
        )

    async def _relevant(self, query: str) -> list[Hit]:
        return await self.recall(
            query,
            self.agent_limit,
            dataset=self.agent_dataset,
            score_threshold=self.agent_threshold,
        )

    async def _access(self, scope: str | None = None) -> Access:
        loop, caller = asyncio.get_running_loop(), caller_of(self)
        if loop not in self._openings:
            raise ConfigError(
                "The memory is not open on this event loop. Use it inside `async with memory`, "
                "or inside an open app that has it as a plugin."
            )
        ctx = caller.ctx if caller else None
        return Access(
            opening=self._openings[loop],
            scope=scope or await self._tenant(ctx),
            store=self.store,
            embedder=self.embedder,
            embedding_model=self.embedding_model,
            # A blocking tool may start a loop of its own, where the run's connections do not work.
            ctx=ctx if caller and caller.loop is loop else None,
        )

    async def _tenant(self, ctx: Context | None) -> str:
        if self.scope is None:
            return ""
        if ctx is None:
            raise ConfigError(
                "This memory has a scope, and there is no run here to say whose call it is. "
                "Name the tenant with memory.for_scope(NAME)."
            )
        found = self.scope(ctx)
        name = await found if inspect.isawaitable(found) else found
        return _checked_scope(name, "The scope function returned")


@attrs.frozen
class ScopedMemory(Operations):
    """What `Memory.for_scope` gives. It is open while its memory is."""

    _memory: Memory = attrs.field(repr=False)
    scope: str

    async def _access(self) -> Access:
        return await self._memory._access(self.scope)


def _checked_scope(name: object, source: str) -> str:
    if isinstance(name, str) and name.strip():
        return checked_text(name, "The scope")
    got = repr(name) if name is None or isinstance(name, str) else f"a {type(name).__name__}"
    raise ConfigError(f"{source} {got}. A tenant's name must be a string, and not empty.")
