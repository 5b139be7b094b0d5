"""One call's way to the embedder and the store, for one tenant."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from typing import TypeVar

import attrs

from thena_core import ConfigError, Context, Resources, ThenaError
from thena_memory._checks import Entry
from thena_memory._embedding import Embedder, embed
from thena_memory._errors import StoreError
from thena_memory._selection import Selection
from thena_memory._store import Hit, Record, Space, VectorStore

T = TypeVar("T")


@attrs.define(eq=False)
class Opening:
    """Shared by all who entered one memory on one loop. The last to leave closes it."""

    users: int = 0
    resources: Resources = attrs.field(factory=Resources)
    space: Space | None = None


@attrs.frozen(kw_only=True)
class Access:
    scope: str
    store: VectorStore
    embedder: Embedder
    embedding_model: str | None
    opening: Opening
    ctx: Context | None

    @property
    def _resources(self) -> Resources:
        return self.ctx.resources if self.ctx else self.opening.resources

    async def write(self, entries: Sequence[Entry]) -> None:
        latest = list({(each.dataset, each.id): each for each in entries}.values())
        space, vectors = await self._embed([each.text for each in latest])
        if await self._stored_space() is None:
            await guarded(self.store.create(space, self._resources))
        _check_space(await self._stored_space(), space)
        records = [
            Record(scope=self.scope, vector=vector, **entry._asdict())
            for entry, vector in zip(latest, vectors, strict=True)
        ]
        await guarded(self.store.upsert(records, self._resources))

    async def search(self, query: str, selection: Selection, limit: int) -> list[Hit]:
        space, [vector] = await self._embed([query])
        if (stored := await self._stored_space()) is None:
            return []
        _check_space(stored, space)
        return await guarded(self.store.search(vector, selection, limit, self._resources))

    async def delete(self, selection: Selection) -> None:
        if await self._stored_space():
            await guarded(self.store.delete(selection, self._resources))

    async def _embed(self, texts: list[str]) -> tuple[Space, list[list[float]]]:
        model, vectors = await embed(self.embedder, texts, self.ctx, self._resources)
        return Space(model=self.embedding_model or model, size=len(vectors[0])), vectors

    async def _stored_space(self) -> Space | None:
        opening = self.opening
        if opening.space is None and (found := await guarded(self.store.space(self._resources))):
            opening.space = found
        return opening.space


async def guarded(operation: Awaitable[T]) -> T:
    """Callers catch one error, whichever database is behind the store."""
    try:
        return await operation
    except ThenaError:
        raise
    except Exception as error:
        raise StoreError(f"The memory's store failed: {type(error).__name__}: {error}") from error


def _check_space(stored: Space | None, given: Space) -> None:
    if stored is None:
        raise StoreError(
            "The store says that it created the collection, and then does not have it."
        )
    if stored != given:
        renamed = f" If only the name differs, pass embedding_model={stored.model!r}."
        raise ConfigError(
            f"The collection was made with {stored.model} ({stored.size} dimensions), and this "
            f"embedder is {given.model} ({given.size} dimensions). Use the first one, or "
            f"another collection.{renamed if stored.size == given.size else ''}"
        )
