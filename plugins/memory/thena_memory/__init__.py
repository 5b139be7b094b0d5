"""Remember text and find it again by meaning, on any `VectorStore`."""

from thena_memory._embedding import Embedder, EmbeddingProvider
from thena_memory._errors import EmbeddingError, PartialWriteError, StoreError
from thena_memory._memory import Memory, ScopedMemory
from thena_memory._selection import AnyOf, InRange, Selection, values_of
from thena_memory._store import Hit, Id, Record, Space, VectorStore

__all__ = [
    "AnyOf",
    "Embedder",
    "EmbeddingError",
    "EmbeddingProvider",
    "Hit",
    "Id",
    "InRange",
    "Memory",
    "PartialWriteError",
    "Record",
    "ScopedMemory",
    "Selection",
    "Space",
    "StoreError",
    "VectorStore",
    "values_of",
]
