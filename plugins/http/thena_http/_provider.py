"""What every provider that speaks HTTP has in common."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

import attrs

from thena_core import (
    ConfigError,
    Price,
    ProviderError,
    Sampling,
    convert,
    hookimpl,
)
from thena_http._client import Client
from thena_http._settings import Http

_BATCH = 128


def _key(key: str | None) -> str | None:
    if key is not None and not isinstance(key, str):
        raise ConfigError(f"api_key must be text, not a {type(key).__name__}.")
    # A key that was read from a file brings its line break, and sometimes a byte-order mark.
    return (key or "").strip().removeprefix("\ufeff") or None


@attrs.frozen(eq=False, repr=False)
class HttpProvider:
    """A provider that is its own plugin: without a model, it configures `"name:model"` strings."""

    name = ""

    model: str = ""
    base_url: str = attrs.field(kw_only=True)
    api_key: str | None = attrs.field(default=None, kw_only=True, converter=_key)
    headers: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    http: Http | None = attrs.field(default=None, kw_only=True)
    sampling: Sampling | None = attrs.field(default=None, kw_only=True)
    price: Price | None = attrs.field(default=None, kw_only=True)
    client: Client = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        for name, cls in (("http", Http), ("sampling", Sampling), ("price", Price)):
            if isinstance(settings := getattr(self, name), Mapping):
                object.__setattr__(self, name, convert(settings, cls, name))
        headers = {**(self.key_headers(self.api_key) if self.api_key else {}), **self.headers}
        object.__setattr__(self, "client", Client(self.base_url, headers=headers, http=self.http))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, base_url={self.client.address!r})"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    @hookimpl
    def thena_provider(self, name: str, model: str) -> Self | None:
        return attrs.evolve(self, model=model) if name == self.name else None


async def embed_in_batches(
    texts: Sequence[str], embed: Callable[[list[str]], Awaitable[list[Any]]]
) -> list[list[float]]:
    """One vector for each text, asked for in batches that servers accept."""
    if isinstance(texts, str):
        raise ConfigError("embed takes a list of texts, also for one text.")
    texts, vectors = list(texts), []
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        answer = await embed(batch)
        if len(answer) != len(batch) or not all(isinstance(v, list) and v for v in answer):
            raise ProviderError(
                f"The server did not give one vector for each of {len(batch)} texts."
            )
        vectors += answer
    return vectors
