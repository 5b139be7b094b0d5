"""The provider, which is also the plugin."""

from __future__ import annotations

import os
from collections.abc import Sequence

import attrs

from thena_core import (
    ConfigError,
    Price,
    ProviderError,
    Reply,
    Request,
    Resources,
    Sampling,
    hookimpl,
)
from thena_local._embedder import Embedder
from thena_local._files import Source
from thena_local._worker import Worker


def _optional_text(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else os.fspath(path)


@attrs.frozen(eq=False)
class Local:
    """A model from the Hugging Face hub, a folder or a GGUF file, run in this process.

    It is downloaded and loaded by its first call, and freed when the app closes.
    """

    model: str = ""
    sampling: Sampling | None = attrs.field(default=None, kw_only=True)
    price: Price | None = attrs.field(default=None, kw_only=True)
    think: bool | None = attrs.field(default=None, kw_only=True)
    repeat_calls: bool = attrs.field(default=False, kw_only=True)
    quantize: str | None = attrs.field(default=None, kw_only=True)
    revision: str | None = attrs.field(default=None, kw_only=True)
    token: str | None = attrs.field(default=None, kw_only=True, repr=False)
    cache_dir: str | None = attrs.field(default=None, kw_only=True, converter=_optional_text)
    hub_url: str | None = attrs.field(default=None, kw_only=True, repr=False)
    progress: bool = attrs.field(default=True, kw_only=True)

    def __attrs_post_init__(self) -> None:
        # Not a converter, with which pyright would no longer take this class for a `Provider`.
        object.__setattr__(self, "model", os.fspath(self.model))

    @property
    def name(self) -> str:
        return "local"

    @hookimpl
    def thena_provider(self, name: str, model: str) -> Local | None:
        return attrs.evolve(self, model=model) if name == self.name else None

    async def chat(self, request: Request) -> Reply:
        if not self.model:
            raise ConfigError(
                'Local needs a model, such as Local("HuggingFaceTB/SmolLM2-135M-Instruct").'
            )
        if any(message.images for message in request.messages):
            raise ProviderError(
                f"{self.model} was given an image, and the local provider reads only text. "
                "Use a vision model through another provider, such as ollama."
            )
        source = self._source()
        worker = await request.resources.get(
            (Worker, source, self.quantize), lambda: Worker(source, self.quantize)
        )
        return await worker.reply(request, think=self.think, repeat_calls=self.repeat_calls)

    async def embed(self, texts: Sequence[str], resources: Resources) -> list[list[float]]:
        """One vector of length 1 for each text, from a model in ONNX form."""
        if not self.model:
            raise ConfigError('Local needs a model, such as Local("Xenova/all-MiniLM-L6-v2").')
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise ConfigError("embed takes a list of texts, also for one text.")
        source = self._source()
        embedder = await resources.get((Embedder, source), lambda: Embedder(source))
        return await embedder.embed(texts)

    def _source(self) -> Source:
        return Source(
            self.model, self.revision, self.cache_dir, self.hub_url, self.token, self.progress
        )
