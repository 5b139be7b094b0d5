"""The settings, and the store that they choose."""

from __future__ import annotations

import re
from pathlib import Path

import attrs

from thena_core import ConfigError
from thena_memory import Memory, VectorStore
from thena_qdrant._embedded import EmbeddedStore

_DEFAULT_PATH = ".thena/memory"
# No capitals, as two names must not be one folder where the disk ignores case.
_COLLECTION = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Qdrant(Memory):
    """A `Memory` in the folder `path`, or on the Qdrant server at `url`."""

    store: VectorStore = attrs.field(init=False, repr=False)
    path: str | Path | None = None
    url: str | None = attrs.field(default=None, repr=False)
    api_key: str | None = attrs.field(default=None, repr=False)
    collection: str = "memory"

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.collection, str) and _COLLECTION.fullmatch(self.collection)):
            raise ConfigError(
                f"{self.collection!r} cannot name a collection. Use up to 100 lower-case letters, "
                "digits, '_' and '-', starting with a letter or digit."
            )
        object.__setattr__(self, "store", self._embedded() if self.url is None else self._server())
        super().__attrs_post_init__()

    def _embedded(self) -> VectorStore:
        if self.api_key is not None:
            raise ConfigError("api_key is for a server. Give its url too.")
        path = _DEFAULT_PATH if self.path is None else self.path
        if not str(path).strip() or "://" in str(path):
            raise ConfigError("path must name a folder. For a server, use url.")
        folder = Path(path).expanduser().resolve()
        object.__setattr__(self, "path", folder)
        return EmbeddedStore(folder, self.collection)

    def _server(self) -> VectorStore:
        # It brings in aiohttp, which the embedded store and its processes do not need.
        from thena_qdrant._rest import RestStore

        if self.path is not None:
            raise ConfigError("Give path or url, not both.")
        return RestStore(str(self.url), self.api_key, self.collection)
