"""A collection on a Qdrant server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from thena_core import ConfigError, Resources
from thena_http import Client, HttpError
from thena_memory import Hit, Record, Selection, Space, StoreError
from thena_qdrant import _layout as layout
from thena_qdrant._layout import Json

_ADVICE: dict[int | None, str] = {
    401: "Check api_key.",
    403: "Check api_key, and that it may do this.",
    404: "Check url, which should name the REST port (6333), and that the collection still exists.",
}


class RestStore:
    def __init__(self, url: str, api_key: str | None, collection: str) -> None:
        try:
            self._client = Client(url, headers={"api-key": api_key} if api_key else None)
        except ConfigError as error:
            raise ConfigError(str(error).replace("base_url", "url")) from None
        self._collection = collection
        self._indexed: set[str] = set()

    async def space(self, resources: Resources) -> Space | None:
        # A 404 would not do for "no collection": a wrong url gives that too.
        if not await self._exists(resources):
            return None
        found = await self._ask("GET", "", resources)
        stored = (found["config"].get("metadata") or {}).get("thena")
        if stored is None:
            raise StoreError(
                f"The collection {self._collection!r} does not say which embedding model made it. "
                "Either it is not Thena's, so name another, or the server is older than 1.16."
            )
        space = layout.read_space(stored, self._collection)
        # Here and not in `create`, whose caller may have died before it was done.
        self._indexed = set(found["payload_schema"])
        await self._index(layout.INDEXES, resources)
        return space

    async def create(self, space: Space, resources: Resources) -> None:
        body = {
            "vectors": {"size": space.size, "distance": "Cosine"},
            "metadata": {"thena": layout.metadata(space)},
        }
        try:
            await self._ask("PUT", "", resources, body)
        except StoreError:
            if not await self._exists(resources):
                raise

    async def upsert(self, records: Sequence[Record], resources: Resources) -> None:
        await self._write("PUT", "/points", resources, {"points": list(map(layout.point, records))})

    async def search(
        self, vector: list[float], selection: Selection, limit: int, resources: Resources
    ) -> list[Hit]:
        await self._index(layout.range_indexes(selection), resources)
        body = layout.query(vector, selection, limit)
        found = await self._ask("POST", "/points/query", resources, body)
        return list(map(layout.read_hit, found["points"]))

    async def delete(self, selection: Selection, resources: Resources) -> None:
        await self._index(layout.range_indexes(selection), resources)
        body = {"filter": layout.filter_of(selection)}
        await self._write("POST", "/points/delete", resources, body)

    async def _exists(self, resources: Resources) -> bool:
        return bool((await self._ask("GET", "/exists", resources))["exists"])

    async def _index(self, indexes: Mapping[str, Json], resources: Resources) -> None:
        for field in indexes.keys() - self._indexed:
            body = {"field_name": field, "field_schema": indexes[field]}
            try:
                await self._write("PUT", "/index", resources, body)
            except StoreError as error:
                # A read-only key can still search, if the server allows that without an index.
                if getattr(error.__cause__, "status", None) != 403:
                    raise
            self._indexed.add(field)

    async def _write(self, method: str, path: str, resources: Resources, body: Json) -> None:
        status = (await self._ask(method, path, resources, body, wait="true"))["status"]
        if status != "completed":
            raise StoreError(f"Qdrant did not confirm the write: it is {status!r}. Try again.")

    async def _ask(
        self, method: str, path: str, resources: Resources, body: Json | None = None, **query: str
    ) -> Any:
        path = f"collections/{self._collection}{path}"
        try:
            answer: Json = await self._client.request(
                method, path, resources, body=body, query=query
            )
        except HttpError as error:
            advice = _ADVICE.get(error.status, "")
            raise StoreError(f"Qdrant at {str(error).rstrip('.')}. {advice}".strip()) from error
        if answer.get("result") is None:
            raise StoreError(f"{self._client.address} does not answer as Qdrant does. Check url.")
        return answer["result"]
