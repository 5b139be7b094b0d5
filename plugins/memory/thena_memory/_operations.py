"""The four things that an application does with a memory."""

from __future__ import annotations

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from types import EllipsisType
from typing import Any

from thena_core import ConfigError
from thena_memory._access import Access
from thena_memory._checks import (
    Entry,
    check_threshold,
    checked_count,
    checked_entry,
    checked_id,
    checked_item,
    checked_many,
    checked_text,
)
from thena_memory._errors import PartialWriteError
from thena_memory._selection import Selection, is_empty, read_where
from thena_memory._store import Hit, Id

DEFAULT_DATASET = "default"
_ITEMS_BETWEEN_PAUSES = 128


class Operations(ABC):
    @abstractmethod
    async def _access(self) -> Access: ...

    async def remember(
        self,
        text: str,
        *,
        id: Id | None = None,
        dataset: str = DEFAULT_DATASET,
        payload: Mapping[str, Any] | None = None,
    ) -> Id:
        """Store `text` in place of any memory with that id, and return the id."""
        entry = checked_entry(text, id, dataset, payload)
        access = await self._access()
        await access.write([entry])
        return entry.id

    async def remember_many(
        self,
        items: Iterable[str | Mapping[str, Any]],
        *,
        dataset: str = DEFAULT_DATASET,
        batch_size: int = 64,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> list[Id]:
        """Store texts, or dicts of `remember`'s arguments. All are checked before any is stored.

        `on_progress(done, total)` is called after each batch, and may be async.
        """
        checked_count(batch_size, "batch_size")
        access = await self._access()
        entries: list[Entry] = []
        for position, item in enumerate(checked_many(items, "items")):
            entries.append(checked_item(item, dataset, position))
            if len(entries) % _ITEMS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
        stored: list[Id] = []
        try:
            while batch := entries[len(stored) : len(stored) + batch_size]:
                await access.write(batch)
                stored += [entry.id for entry in batch]
                told = on_progress(len(stored), len(entries)) if on_progress else None
                await (told if inspect.isawaitable(told) else asyncio.sleep(0))
        except Exception as error:
            if isinstance(error, ConfigError) and not stored:
                raise
            raise PartialWriteError(
                f"The first {len(stored)} of {len(entries)} items are stored. Send the rest "
                f"again, once this is mended: {type(error).__name__}: {error}",
                stored,
            ) from error
        return stored

    async def recall(
        self,
        query: str,
        limit: int = 5,
        *,
        dataset: str | None = DEFAULT_DATASET,
        where: Mapping[str, Any] | None = None,
        score_threshold: float | None = None,
    ) -> list[Hit]:
        """The memories nearest in meaning to `query`, best first. `dataset=None` searches all."""
        query, limit = checked_text(query, "query"), checked_count(limit, "limit")
        check_threshold(score_threshold, "score_threshold")
        access = await self._access()
        selection = _select(access, dataset, None, where)
        hits = [] if is_empty(selection) else await access.search(query, selection, limit)
        return [hit for hit in hits if score_threshold is None or hit.score >= score_threshold]

    async def forget(
        self,
        *,
        ids: Iterable[Id] | None = None,
        dataset: str | EllipsisType | None = ...,
        where: Mapping[str, Any] | None = None,
    ) -> None:
        """Remove the memories that fit all that is given. An empty selection removes nothing.

        `ids` and `where` look in the default dataset, or with `dataset=None` in all.
        A dataset's name alone removes that whole dataset.
        """
        access = await self._access()
        selection = _select(access, DEFAULT_DATASET if dataset is ... else dataset, ids, where)
        asked = bool(where) if where is not None else ids is not None or isinstance(dataset, str)
        if asked and not is_empty(selection):
            await access.delete(selection)


def _select(
    access: Access, dataset: str | None, ids: Iterable[Id] | None, where: Mapping[str, Any] | None
) -> Selection:
    return Selection(
        scope=access.scope,
        dataset=None if dataset is None else checked_text(dataset, "dataset"),
        ids=None if ids is None else tuple(map(checked_id, checked_many(ids, "ids"))),
        where=read_where(where),
    )
