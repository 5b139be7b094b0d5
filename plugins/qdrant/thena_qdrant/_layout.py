"""How memories are written as Qdrant points, in the JSON of its REST API.

The application's keys and values never become field names or paths. They are hashed into `tags`
and `numbers`, so a filter cannot reach another field, and one index serves every key.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from thena_memory import AnyOf, Hit, InRange, Record, Selection, Space, StoreError, values_of

Json = dict[str, Any]

FORMAT = 1
INDEXES: dict[str, Json] = {
    "scope": {"type": "keyword", "is_tenant": True},
    "dataset": {"type": "keyword"},
    "id": {"type": "keyword", "enable_hnsw": False},
    "tags": {"type": "integer", "lookup": True, "range": False, "enable_hnsw": False},
}
_RANGE_INDEX = {"type": "float", "enable_hnsw": False}
_SEARCH_WIDTH = 128
# The graph has no links for the values in `where`, so such a search must look further.
_SEARCH_WIDTH_WITH_WHERE = 384


def metadata(space: Space) -> Json:
    return {"format": FORMAT, "model": space.model, "size": space.size}


def read_space(stored: Json, collection: str) -> Space:
    if stored.get("format") != FORMAT:
        raise StoreError(
            f"The collection {collection!r} has format {stored.get('format')!r}, and this "
            f"version reads format {FORMAT}. Upgrade thena-qdrant, or name another collection."
        )
    return Space(model=stored["model"], size=stored["size"])


def point(record: Record) -> Json:
    tags, numbers = [], {}
    for key in record.payload:
        values = values_of(record.payload, key)
        tags += [_tag(key, value) for value in values]
        if found := [
            float(v) for v in values if isinstance(v, int | float) and type(v) is not bool
        ]:
            numbers[_field(key)] = found
    payload = {
        "scope": record.scope,
        "dataset": record.dataset,
        "id": json.dumps(record.id),
        "text": record.text,
        "payload": json.dumps(record.payload, ensure_ascii=False),
        "tags": tags,
        "numbers": numbers,
    }
    return {"id": record.key, "vector": record.vector, "payload": payload}


def read_hit(found: Json) -> Hit:
    stored = found["payload"]
    return Hit(
        id=json.loads(stored["id"]),
        text=stored["text"],
        score=found["score"],
        dataset=stored["dataset"],
        payload=json.loads(stored["payload"]),
    )


def query(vector: list[float], selection: Selection, limit: int) -> Json:
    return {
        "query": vector,
        "filter": filter_of(selection),
        "limit": limit,
        "params": {"hnsw_ef": _SEARCH_WIDTH_WITH_WHERE if selection.where else _SEARCH_WIDTH},
        "with_payload": ["id", "text", "dataset", "payload"],
    }


def filter_of(selection: Selection) -> Json:
    must: list[Json] = [{"key": "scope", "match": {"value": selection.scope}}]
    if selection.dataset is not None:
        must.append({"key": "dataset", "match": {"value": selection.dataset}})
    if selection.ids is not None:
        must.append({"key": "id", "match": {"any": [json.dumps(id) for id in selection.ids]}})
    return {"must": [*must, *map(_condition, selection.where)]}


def range_indexes(selection: Selection) -> dict[str, Json]:
    """Made on first use, as an index for every number in every payload would have no bound."""
    ranges = (each for each in selection.where if isinstance(each, InRange))
    return {_condition(each)["key"]: _RANGE_INDEX for each in ranges}


def _condition(condition: AnyOf | InRange) -> Json:
    if isinstance(condition, InRange):
        return {"key": f"numbers.{_field(condition.key)}", "range": condition.bounds}
    tags = [_tag(condition.key, value) for value in condition.values]
    return {"key": "tags", "match": {"any": tags}}


def _tag(key: str, value: object) -> int:
    """63 bits. Qdrant checks an integer about three times as fast as a keyword."""
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    return int.from_bytes(_digest([key, plain])[:8]) >> 1


def _field(key: str) -> str:
    return f"k{_digest(key)[:16].hex()}"


def _digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value).encode()).digest()
