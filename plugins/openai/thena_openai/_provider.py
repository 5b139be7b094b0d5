"""The provider."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Literal
from urllib.parse import urlsplit

import attrs

from thena_core import ConfigError, ProviderError, Reply, Request, Resources
from thena_http import Expendable, HttpError, HttpProvider, embed_in_batches, past_stale_reasoning
from thena_openai._chat_reply import ChatReader
from thena_openai._chat_request import chat_body
from thena_openai._responses_reply import ResponseReader
from thena_openai._responses_request import responses_body
from thena_openai._shared import Json

_OPENAI = "api.openai.com"
_AZURE = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")

_REFUSED = "(?=.*(unsupported|not supported|unrecogni|unknown|not permitted|not allowed|instead))"
# `max_tokens` goes first because a server that does not know the newer name ignores it silently.
_OLD_CAP = Expendable(
    "max_tokens", f"^{_REFUSED}.*max_tokens", instead=lambda cap: {"max_completion_tokens": cap}
)
_CHAT_EXPENDABLE = (_OLD_CAP, Expendable("stream_options", f"^{_REFUSED}.*stream_options"))
_RESPONSES_EXPENDABLE = (Expendable("include", rf"^{_REFUSED}.*(\binclude\b|encrypted.content)"),)
_STALE_REASONING = re.compile("invalid_encrypted_content|without its required")


@attrs.frozen(eq=False, repr=False)
class OpenAI(HttpProvider):
    """`api` is `"responses"` for OpenAI's own host, and `"chat"` for any other, unless it is set.

    `base_url` is the address up to `/chat/completions`. Local servers need no `api_key`.
    """

    name = "openai"

    base_url: str = attrs.field(default=f"https://{_OPENAI}/v1", kw_only=True)
    api: Literal["chat", "responses"] | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.api not in (None, "chat", "responses"):
            raise ConfigError(f'api must be "chat" or "responses", not {self.api!r}.')

    def key_headers(self, key: str) -> dict[str, str]:
        # An Entra token is a JWT, and goes to Azure as a bearer token like any other.
        if (urlsplit(self.base_url).hostname or "").endswith(_AZURE) and key.count(".") != 2:
            return {"api-key": key}
        return super().key_headers(key)

    def check_settings(self) -> None:
        super().check_settings()
        if self._at_openai:
            self.require_key("OPENAI_API_KEY")

    def advise(self, error: HttpError) -> None:
        super().advise(error)
        if error.status == 404:
            error.advise("Check the model's name, and base_url, which usually ends in /v1.")
            if self._responds:
                error.advise('A server with no Responses API needs api="chat".')

    async def chat(self, request: Request) -> Reply:
        if self._responds:
            return await past_stale_reasoning(self._respond, request, self._tag, _STALE_REASONING)
        body = chat_body(request, self.model, self.origin)
        if self._at_openai and "max_tokens" in body:
            _OLD_CAP.take_out(body)
        reader = partial(ChatReader, request.on_text, self.origin)
        return await self.ask("chat/completions", body, request, reader, _CHAT_EXPENDABLE)

    async def _respond(self, request: Request) -> Reply:
        body = responses_body(request, self.model, self._tag)
        reader = partial(ResponseReader, request.on_text, self._tag, body.get("max_output_tokens"))
        return await self.ask("responses", body, request, reader, _RESPONSES_EXPENDABLE)

    async def embed(self, texts: Sequence[str], resources: Resources) -> list[list[float]]:
        self.check_settings()

        async def embed_batch(batch: list[str]) -> list[Any]:
            body = {"model": self.model, "input": batch}
            answer: Json = await self.client.post("embeddings", body, resources)
            try:
                rows = sorted(answer["data"], key=lambda row: row.get("index") or 0)
                return [row["embedding"] for row in rows]
            except (AttributeError, KeyError, TypeError):
                raise ProviderError(f"{self.client.address} answered with no embeddings.") from None

        return await embed_in_batches(texts, embed_batch)

    @cached_property
    def _at_openai(self) -> bool:
        return f".{self.client.host}".endswith(f".{_OPENAI}")  # Regions have hosts under it.

    @cached_property
    def _responds(self) -> bool:
        # OpenAI's newer models refuse to reason and call tools together over Chat Completions.
        return self.api == "responses" if self.api else self._at_openai

    @cached_property
    def _tag(self) -> str:
        """For Responses, whose reasoning means nothing to the same model's Chat Completions."""
        return f"responses:{self.origin}"
