"""A collection in a folder, served by that folder's engine."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from thena_core import Resources
from thena_memory import Hit, Record, Selection, Space
from thena_qdrant import _layout as layout
from thena_qdrant._link import Link


@attrs.frozen
class EmbeddedStore:
    folder: Path
    collection: str

    async def open(self, resources: Resources) -> Link:
        return await resources.get((Link, self.folder), lambda: Link(self.folder))

    async def space(self, resources: Resources) -> Space | None:
        stored = await self._ask("metadata", resources)
        return None if stored is None else layout.read_space(stored, self.collection)

    async def create(self, space: Space, resources: Resources) -> None:
        await self._ask("create", resources, metadata=layout.metadata(space))

    async def upsert(self, records: Sequence[Record], resources: Resources) -> None:
        await self._ask("upsert", resources, points=list(map(layout.point, records)))

    async def search(
        self, vector: list[float], selection: Selection, limit: int, resources: Resources
    ) -> list[Hit]:
        query, indexes = layout.query(vector, selection, limit), layout.range_indexes(selection)
        found = await self._ask("search", resources, query=query, indexes=indexes)
        return list(map(layout.read_hit, found))

    async def delete(self, selection: Selection, resources: Resources) -> None:
        await self._ask("delete", resources, filter=layout.filter_of(selection))

    async def _ask(self, action: str, resources: Resources, **arguments: object) -> Any:
        link = await self.open(resources)
        return await link.ask(action, collection=self.collection, **arguments)
