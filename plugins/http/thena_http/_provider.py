"""What every provider that speaks HTTP has in common."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import attrs

from thena_core import (
    ConfigError,
    Price,
    ProviderError,
    Request,
    Sampling,
    convert,
    hookimpl,
)
from thena_http._client import Client
from thena_http._errors import HttpError
from thena_http._exchange import Reader
from thena_http._expendable import Expendable
from thena_http._settings import Http

T = TypeVar("T")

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
    default_headers: ClassVar[Mapping[str, str]] = {}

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
        key_headers = self.key_headers(self.api_key) if self.api_key else {}
        headers = {**self.default_headers, **key_headers, **self.headers}
        object.__setattr__(self, "client", Client(self.base_url, headers=headers, http=self.http))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, base_url={self.client.address!r})"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    @cached_property
    def origin(self) -> str:
        """Names this server and model, as the tag of what may go back to them alone."""
        self.check_settings()
        return f"{self.name}:{self.client.address}:{self.model}"

    def check_settings(self) -> None:
        """Before the first call, since the plugin for provider strings has no model."""
        if not self.model:
            named = f'{type(self).__name__}("MODEL"), or provider="{self.name}:MODEL"'
            raise ConfigError(f"Name a model: {named}.")

    def require_key(self, variable: str) -> None:
        """For `check_settings`, where the service takes no request without a key."""
        if not (self.api_key or self.headers):
            cls = type(self).__name__
            raise ConfigError(
                f"{cls} needs a key, and Thena reads no environment variable. Pass "
                f'api_key=os.environ["{variable}"] to {cls}(...) or in the option '
                f"{self.name}={{...}}. For another server, pass base_url."
            )

    def advise(self, error: HttpError) -> None:
        """Add what the user can do about a failure of `ask`."""
        if error.status == 401:
            error.advise("Check api_key." if self.api_key else "No api_key was given.")

    async def ask(
        self,
        path: str,
        body: dict[str, Any],
        request: Request,
        reader: Callable[[], Reader[T]],
        expendable: Sequence[Expendable] = (),
    ) -> T:
        """Post a chat request, and again without each `expendable` field that is refused."""
        key = (Expendable, self.origin)
        if key not in request.memo:
            request.memo[key] = await request.resources.get(key, set), set()
        by_app, by_task = request.memo[key]
        while True:
            if by_app or by_task:
                for each in expendable:
                    if each.field in body and (each in by_app or each in by_task):
                        each.take_out(body)
                        expendable = [other for other in expendable if other is not each]
            try:
                return await self.client.post(
                    path, body, request.resources, reader=reader, on_retry=request.on_retry
                )
            except HttpError as error:
                sent = [each for each in expendable if each.field in body]
                refused = next((each for each in sent if each.explains(error)), None)
                if refused is None:
                    self.advise(error)
                    raise
                (by_app if refused.lasting else by_task).add(refused)
                request.on_retry(refused=refused.field)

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
