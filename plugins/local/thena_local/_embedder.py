"""Keeps an embedding model's download, load and work off the event loop."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from thena_core import ConfigError
from thena_local._files import Source
from thena_local._finding import embedding_model, find

if TYPE_CHECKING:
    from thena_local._encoder import Encoder


class Embedder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="thena-local-embed")
        self._loading = asyncio.Lock()
        self._encoder: Encoder | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._thread.shutdown(wait=False)
        self._encoder = None

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if not texts:
            return []
        async with self._loading:
            encoder = self._encoder = self._encoder or await self._load()
        # One text at a time: a batch pays for its padding, and its vectors depend on each other.
        loop = asyncio.get_running_loop()
        return [await loop.run_in_executor(self._thread, encoder.encode, text) for text in texts]

    async def _load(self) -> Encoder:
        if not all(map(find_spec, ("numpy", "onnxruntime", "tokenizers"))):
            raise ConfigError(
                'Local embeddings need the extra "embed": pip install . "plugins/local[embed]"'
            )
        folder = await find(embedding_model, self._source)
        return await asyncio.wrap_future(self._thread.submit(self._open, folder))

    def _open(self, folder: Path) -> Encoder:
        # Its telemetry starts with the import, before any function could switch it off.
        os.putenv("ORT_DISABLE_TELEMETRY", "1")
        from thena_local._encoder import Encoder

        return Encoder(self._source.model, folder)
