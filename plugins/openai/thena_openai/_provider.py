"""The provider."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any
from urllib.parse import urlsplit

import attrs

from thena_core import ConfigError, ProviderError, Reply, Request, Resources
from thena_http import HttpError, HttpProvider, embed_in_batches
from thena_openai._reply import ReplyReader
from thena_openai._request import Json, chat_body

_OPENAI = "api.openai.com"
_AZURE = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")

# Fields that some servers refuse, and what to send them in their place. `max_tokens` goes first
# because a server that does not know `max_completion_tokens` ignores it without a word.
_SUBSTITUTES = {"max_tokens": "max_completion_tokens", "stream_options": None}
_REFUSED = re.compile(
    r"unsupported|not supported|unrecogni|unknown|not permitted|not allowed|instead", re.IGNORECASE
)


@attrs.frozen(eq=False, repr=False)
class OpenAI(HttpProvider):
    """`base_url` is the address up to `/chat/completions`. Local servers need no `api_key`."""

    name = "openai"

    base_url: str = attrs.field(default=f"https://{_OPENAI}/v1", kw_only=True)

    def key_headers(self, key: str) -> dict[str, str]:
        # An Entra token is a JWT, and goes to Azure as a bearer token like any other.
        if (urlsplit(self.base_url).hostname or "").endswith(_AZURE) and key.count(".") != 2:
            return {"api-key": key}
        return super().key_headers(key)

    async def chat(self, request: Request) -> Reply:
        origin = self._origin
        body = chat_body(request, self.model, origin)
        reader = partial(ReplyReader, request.on_text, origin)
        while True:
            if "max_tokens" in body or "stream_options" in body:
                _substitute(body, await request.resources.get(origin, self._known_refusals))
            try:
                return await self.client.post(
                    "chat/completions",
                    body,
                    request.resources,
                    reader=reader,
                    on_retry=request.on_retry,
                )
            except HttpError as error:
                field = _refused_field(error, body)
                if field is None:
                    self._advise(error)
                    raise
                (await request.resources.get(origin, self._known_refusals)).add(field)
                request.on_retry(refused=field)

    async def embed(self, texts: Sequence[str], resources: Resources) -> list[list[float]]:
        self._require_settings()

        async def embed_batch(batch: list[str]) -> list[Any]:
            body = {"model": self.model, "input": batch}
            answer: Json = await self.client.post("embeddings", body, resources)
            try:
                rows = sorted(answer["data"], key=lambda row: row.get("index") or 0)
                return [row["embedding"] for row in rows]
            except (AttributeError, KeyError, TypeError):
                raise ProviderError(f"{self.client.address} answered with no embeddings.") from None

        return await embed_in_batches(texts, embed_batch)

    def _require_settings(self) -> None:
        if not self.model:
            raise ConfigError('Name a model: OpenAI("MODEL"), or provider="openai:MODEL".')
        if self.client.host == _OPENAI and not (self.api_key or self.headers):
            raise ConfigError(
                "OpenAI needs a key, and Thena reads no environment variable. Pass "
                'api_key=os.environ["OPENAI_API_KEY"] to OpenAI(...) or in the option '
                "openai={...}. For another server, pass base_url."
            )

    @cached_property
    def _origin(self) -> str:
        self._require_settings()
        return f"openai:{self.client.address}:{self.model}"

    def _known_refusals(self) -> set[str]:
        return {"max_tokens"} if self.client.host == _OPENAI else set()

    def _advise(self, error: HttpError) -> None:
        if error.status == 401:
            error.advise("Check api_key." if self.api_key else "No api_key was given.")
        elif error.status == 404:
            error.advise("Check the model's name, and base_url, which usually ends in /v1.")


def _substitute(body: Json, refused: set[str]) -> None:
    for field in refused:
        if field in body:
            value = body.pop(field)
            if substitute := _SUBSTITUTES[field]:
                body.setdefault(substitute, value)


def _refused_field(error: HttpError, body: Json) -> str | None:
    if error.status in (400, 422) and _REFUSED.search(f"{error} {error.code}"):
        return next(
            (field for field in _SUBSTITUTES if field in body and field in str(error)), None
        )
    return None
