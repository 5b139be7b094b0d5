"""What a database must do to hold memories."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from thena_core import Resources

if TYPE_CHECKING:
    from thena_memory._selection import Selection

Id = str | int


@attrs.frozen(kw_only=True)
class Hit:
    """A memory that was found. `score` is the cosine similarity, from -1 to 1."""

    id: Id
    text: str
    score: float
    dataset: str
    payload: dict[str, Any]


@attrs.frozen(kw_only=True)
class Space:
    """What made a collection's vectors. Those of two spaces cannot be compared."""

    model: str
    size: int


@attrs.frozen(kw_only=True)
class Record:
    """One memory. `scope` is empty when it has no tenant, and `vector` has length 1."""

    scope: str
    dataset: str
    id: Id
    text: str
    payload: dict[str, Any]
    vector: list[float] = attrs.field(repr=False)

    @property
    def key(self) -> str:
        """A UUID that stands for scope, dataset and id together. It never changes."""
        digest = hashlib.sha256(json.dumps([self.scope, self.dataset, self.id]).encode()).digest()
        return str(uuid.UUID(bytes=digest[:16]))

    def hit(self, score: float) -> Hit:
        payload = json.loads(json.dumps(self.payload))  # The caller may change its copy.
        return Hit(id=self.id, text=self.text, score=score, dataset=self.dataset, payload=payload)


class VectorStore(Protocol):
    """One collection of records. `thena_memory.testing.StoreSuite` checks an implementation.

    One object may serve several event loops, so keep connections in `resources`, which closes
    them. A store may also have `async open(resources)`, to fail as soon as a memory is entered.
    `upsert`, `search` and `delete` are called only on a collection that exists.
    """

    async def space(self, resources: Resources, /) -> Space | None:
        """What the collection was created with, or `None` if there is none yet."""

    async def create(self, space: Space, resources: Resources, /) -> None:
        """Create the collection. If it exists, also by a race, leave it as it is."""

    async def upsert(self, records: Sequence[Record], resources: Resources, /) -> None:
        """Store records, whose keys differ, in place of any with the same keys."""

    async def search(
        self, vector: list[float], selection: Selection, limit: int, resources: Resources, /
    ) -> list[Hit]:
        """The selected records that are nearest to `vector`, the nearest first."""

    async def delete(self, selection: Selection, resources: Resources, /) -> None:
        """Remove the selected records."""
