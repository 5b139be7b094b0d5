"""Turns texts into vectors of length 1, whatever kind of embedder was given."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol

from thena_core import ConfigError, Context, Resources, Thena
from thena_memory._errors import EmbeddingError


class EmbeddingProvider(Protocol):
    """A provider that has `embed`."""

    @property
    def name(self) -> str: ...

    @property
    def model(self) -> str: ...

    async def embed(self, texts: Sequence[str], resources: Resources, /) -> Any: ...


Embedder = str | EmbeddingProvider | Callable[[list[str]], Awaitable[Any]]


def check_embedder(embedder: object) -> None:
    if isinstance(embedder, str):
        usable = all(embedder.partition(":"))
    else:
        usable = not isinstance(embedder, type) and (_is_provider(embedder) or callable(embedder))
    if not usable:
        raise ConfigError(
            'embedder must be "plugin:model", such as "local:Xenova/all-MiniLM-L6-v2", a provider '
            "with name, model and embed, or an async function from texts to vectors."
        )


async def embed(
    embedder: Any, texts: list[str], ctx: Context | None, resources: Resources
) -> tuple[str, list[list[float]]]:
    """The model's name, and a vector for each text."""
    if isinstance(embedder, str):
        written = embedder
        if ctx:
            embedder = await ctx.provider(written)
        else:
            embedder = await resources.get((_alone, written), lambda: _alone(written))
        if not _is_provider(embedder):
            raise ConfigError(f"The provider {written!r} has no embeddings. Name another embedder.")
    if _is_provider(embedder):
        model, pending = f"{embedder.name}:{embedder.model}", embedder.embed(texts, resources)
    else:
        model, pending = f"function:{_name_of(embedder)}", embedder(list(texts))
    if not inspect.isawaitable(pending):
        raise ConfigError(
            f"The embedder {model} must be async. Run blocking work with asyncio.to_thread."
        )
    return model, _unit_vectors(await pending, len(texts), model)


@asynccontextmanager
async def _alone(written: str) -> AsyncIterator[object]:
    """Only a run can resolve a provider string, so outside one there is an app for just that."""

    async def resolve(ctx: Context[list[object]]) -> None:
        ctx.data.append(await ctx.provider(written))

    found: list[object] = []
    async with Thena(resolve) as app:
        await app.run(data=found)
        yield found[0]


def _is_provider(value: object) -> bool:
    return all(hasattr(value, name) for name in ("name", "model", "embed"))


def _name_of(function: object) -> str:
    """Without the module, which is `__main__` in one program and not in the next."""
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    name: str = getattr(function, "__qualname__", type(function).__qualname__)
    return name.rpartition("<locals>.")[2]


def _unit_vectors(answer: Any, count: int, model: str) -> list[list[float]]:
    try:
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in answer]
        lengths = [math.hypot(*row) for row in rows]
        sizes = sorted({len(row) for row in rows})
    except (TypeError, OverflowError):
        raise EmbeddingError(f"{model} must give a list of numbers for each text.") from None
    if len(rows) != count:
        raise EmbeddingError(f"{model} gave {len(rows)} vectors for {count} texts.")
    if len(sizes) > 1:
        raise EmbeddingError(f"{model} gave vectors of different sizes: {sizes}.")
    if not all(map(math.isfinite, lengths)):
        raise EmbeddingError(f"{model} gave a vector with NaN or infinity in it.")
    if not all(lengths):
        raise EmbeddingError(f"{model} gave a vector that is empty or all zeros.")
    return [[float(x) / length for x in row] for row, length in zip(rows, lengths, strict=True)]
