"""A stand-in for a Qdrant server, or a real one when QDRANT_TEST_URL is set."""

import os
import uuid
import warnings

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from qdrant_client import QdrantClient, models

from thena_core import Resources
from thena_http import Client


class StandIn:
    """Parses each request with qdrant-client's models, and executes it on its local mode.

    Like Qdrant Cloud, it refuses a filter on a field that has no index.
    """

    key = "stand-in-key"
    read_only_key = "read-only-key"

    def __init__(self):
        self.client = QdrantClient(":memory:")
        self.indexes = {}
        self.failure = None
        self.app = web.Application(middlewares=[self._answer], client_max_size=2**25)
        base = "/collections/{name}"
        self.app.add_routes(
            [
                web.get(f"{base}/exists", self._exists),
                web.get(base, self._describe),
                web.put(base, self._create),
                web.put(f"{base}/index", self._index),
                web.put(f"{base}/points", self._upsert),
                web.post(f"{base}/points/query", self._query),
                web.post(f"{base}/points/delete", self._delete),
            ]
        )

    @web.middleware
    async def _answer(self, request, handler):
        reads = request.method == "GET" or request.path.endswith("/query")
        key = request.headers.get("api-key")
        if self.failure:
            return refusal(self.failure, "Service internal error")
        if key != self.key and not (reads and key == self.read_only_key):
            return refusal(403 if key == self.read_only_key else 401, f"Forbidden for {key}")
        try:
            result = await handler(request)
        except ValueError as error:
            return refusal(404 if "not found" in str(error) else 400, str(error))
        if isinstance(result, models.UpdateResult) and request.query.get("wait") != "true":
            result.status = models.UpdateStatus.ACKNOWLEDGED
        plain = result if isinstance(result, bool) else result.model_dump(mode="json")
        return web.json_response({"result": plain, "status": "ok", "time": 0})

    async def _exists(self, request):
        exists = self.client.collection_exists(request.match_info["name"])
        return models.CollectionExistence(exists=exists)

    async def _describe(self, request):
        info = self.client.get_collection(request.match_info["name"])
        info.payload_schema = {
            field: models.PayloadIndexInfo(data_type=schema.type.value, points=0)
            for field, schema in self.indexes.items()
        }
        return info

    async def _create(self, request):
        name, body = await parsed(request, models.CreateCollection)
        return self.client.create_collection(name, body.vectors, metadata=body.metadata)

    async def _index(self, request):
        name, body = await parsed(request, models.CreateFieldIndex)
        self.indexes[body.field_name] = body.field_schema
        with warnings.catch_warnings(action="ignore"):  # Local mode has no indexes, and says so.
            return self.client.create_payload_index(name, body.field_name, body.field_schema)

    async def _upsert(self, request):
        name, body = await parsed(request, models.PointsList)
        return self.client.upsert(name, body.points)

    async def _query(self, request):
        name, body = await parsed(request, models.QueryRequest)
        self._require_indexes(body.filter)
        with warnings.catch_warnings(action="ignore"):  # Its search is exact, and it says so.
            return self.client.query_batch_points(name, [body])[0]

    async def _delete(self, request):
        name, body = await parsed(request, models.FilterSelector)
        self._require_indexes(body.filter)
        return self.client.delete(name, body)

    def _require_indexes(self, filter):
        for condition in filter.must:
            if condition.key not in self.indexes:
                raise ValueError(f"Index required for {condition.key}")


async def parsed(request, model):
    return request.match_info["name"], model.model_validate_json(await request.read())


def refusal(status, message):
    return web.json_response({"status": {"error": message}, "time": 0}, status=status)


@pytest.fixture
async def stand_in():
    qdrant = StandIn()
    async with TestServer(qdrant.app, host="127.0.0.1") as server:
        qdrant.url = str(server.make_url(""))
        yield qdrant
    qdrant.client.close()


@pytest.fixture
async def server_settings(stand_in):
    url, key = os.environ.get("QDRANT_TEST_URL"), os.environ.get("QDRANT_TEST_API_KEY")
    if not url:
        yield {"url": stand_in.url, "api_key": stand_in.key}
        return
    collection = f"thena-test-{uuid.uuid4().hex}"
    yield {"url": url, "api_key": key, "collection": collection}
    async with Resources() as resources:
        client = Client(url, headers={"api-key": key} if key else None)
        await client.request("DELETE", f"collections/{collection}", resources)
