"""What can go wrong, besides a wrong set-up or argument."""

from __future__ import annotations

from collections.abc import Sequence

from thena_core import ThenaError


class StoreError(ThenaError):
    """The store failed, or cannot be reached or opened."""


class EmbeddingError(ThenaError):
    """The embedder did not give one usable vector for each text."""


class PartialWriteError(ThenaError):
    """`remember_many` stopped early, for the reason in `__cause__`.

    `stored` has the ids of the leading items that are safe. The batch after them may be in the
    store too, whole or in part. Sending it again makes no duplicates.
    """

    def __init__(self, message: str, stored: Sequence[str | int] = ()) -> None:
        super().__init__(message)
        self.stored = list(stored)
