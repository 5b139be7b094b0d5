"""From the JSON of Qdrant's REST API to the objects of qdrant-edge."""

from __future__ import annotations

import qdrant_edge as edge

from thena_qdrant._layout import Json

_INDEX_KINDS = {
    "keyword": edge.KeywordIndexParams,
    "integer": edge.IntegerIndexParams,
    "float": edge.FloatIndexParams,
}


def config(size: int) -> edge.EdgeConfig:
    return edge.EdgeConfig(
        vectors=edge.EdgeVectorParams(size, edge.Distance.Cosine),
        # When to index is decided by the number of changes, and then all is indexed.
        optimizers=edge.EdgeOptimizersConfig(indexing_threshold=1),
    )


def index(field: str, schema: Json) -> edge.UpdateOperation:
    settings = {name: value for name, value in schema.items() if name != "type"}
    return edge.UpdateOperation.create_field_index(field, _INDEX_KINDS[schema["type"]](**settings))


def upsert(points: list[Json]) -> edge.UpdateOperation:
    return edge.UpdateOperation.upsert_points([edge.Point(**point) for point in points])


def query(body: Json) -> edge.QueryRequest:
    return edge.QueryRequest(
        limit=body["limit"],
        query=edge.Query.Nearest(body["query"]),
        filter=filter_of(body["filter"]),
        params=edge.SearchParams(**body["params"]),
        with_payload=body["with_payload"],
    )


def filter_of(body: Json) -> edge.Filter:
    return edge.Filter(must=[_condition(each) for each in body["must"]])


def _condition(body: Json) -> edge.FieldCondition:
    if "range" in body:
        return edge.FieldCondition(body["key"], range=edge.RangeFloat(**body["range"]))
    match = body["match"]
    wanted = edge.MatchAny(match["any"]) if "any" in match else edge.MatchValue(match["value"])
    return edge.FieldCondition(body["key"], match=wanted)
