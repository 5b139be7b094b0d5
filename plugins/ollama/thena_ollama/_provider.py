"""The provider."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import attrs

from thena_core import ProviderError, Reply, Request, Resources
from thena_http import HttpError, HttpProvider, embed_in_batches
from thena_ollama._schema import Json
from thena_ollama._wire import ReplyReader, chat_body, sampling_fields


@attrs.frozen(eq=False, repr=False)
class Ollama(HttpProvider):
    """`think` and `keep_alive` are Ollama's own fields, and are sent only when set."""

    name = "ollama"

    base_url: str = attrs.field(default="http://127.0.0.1:11434", kw_only=True)
    think: bool | Literal["low", "medium", "high"] | None = attrs.field(default=None, kw_only=True)
    keep_alive: float | str | None = attrs.field(default=None, kw_only=True)

    async def chat(self, request: Request) -> Reply:
        origin = f"ollama:{self.model}"
        body = self._body(think=self.think) | chat_body(request, origin)
        # Kept apart from the encoder's memo, which also holds messages that were then refused.
        messages, passed = request.messages, request.memo.get((Ollama, self.origin), ())
        new = messages[len(passed) :] if messages[: len(passed)] == passed else messages
        if any(type(each.content) is not str and each.images for each in new):
            await self._require_vision(request.resources)
        request.memo[Ollama, self.origin] = messages
        reader = partial(ReplyReader, request.on_text, origin)
        return await self.ask("api/chat", body, request, reader)

    async def embed(self, texts: Sequence[str], resources: Resources) -> list[list[float]]:
        body = self._body(truncate=False) | (
            sampling_fields(self.sampling) if self.sampling else {}
        )

        async def embed_batch(batch: list[str]) -> list[Any]:
            try:
                answer = await self.client.post("api/embed", body | {"input": batch}, resources)
            except HttpError as error:
                self.advise(error)
                raise
            return answer.get("embeddings") or []

        return await embed_in_batches(texts, embed_batch)

    def _body(self, **fields: object) -> Json:
        self.check_settings()
        fields |= {"model": self.model, "keep_alive": self.keep_alive}
        return {name: value for name, value in fields.items() if value is not None}

    async def _require_vision(self, resources: Resources) -> None:
        """Ollama drops the images for a model that cannot see, which then answers regardless."""
        seeing: set[tuple[str, str]] = await resources.get(Ollama, set)
        if (self.client.address, self.model) in seeing:
            return
        try:
            shown: Json = await self.client.post("api/show", {"model": self.model}, resources)
        except HttpError as error:
            if error.retryable:
                self.advise(error)
                raise
            return  # A gateway may serve chat alone, and the chat call names any real fault.
        if "vision" not in shown.get("capabilities", ["vision"]):
            raise ProviderError(f"{self.model} cannot see images. Choose a model with vision.")
        seeing.add((self.client.address, self.model))

    def advise(self, error: HttpError) -> None:
        super().advise(error)
        said = str(error)
        if error.code == "unreachable":
            error.advise("Start Ollama with `ollama serve`, or correct base_url.")
        elif error.status == 404 and "model" in said.partition("answered 404")[2]:
            error.advise(f"Fetch it with `ollama pull {shlex.quote(self.model)}`.")
        elif error.status == 404:
            error.advise("base_url is Ollama's own address, with no /v1 or /api at the end.")
        elif "context length" in said:
            error.advise("Raise it with Sampling(context_size=...), or send less.")
        elif "does not support tools" in said:
            error.advise("Choose a model for which `ollama show` lists tools.")
