import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from thena_core import Resources
from thena_http import Client, Http


async def echo(request):
    if request.path == "/empty":
        return web.Response(status=204)
    seen = {"method": request.method, "query": dict(request.query), "body": await request.text()}
    return web.json_response(seen)


@pytest.fixture
async def client():
    async with RawTestServer(echo, host="127.0.0.1") as server:
        yield Client(str(server.make_url("/?key=1")), http=Http(retries=0))


@pytest.mark.parametrize("method", ["GET", "PUT", "PATCH", "DELETE"])
async def test_a_query_is_escaped_and_belongs_to_one_request(client, method):
    async with Resources() as resources:
        first = await client.request(method, "x", resources, query={"q": "a&b=#c"}, body=[1])
        second = await client.request(method, "x", resources)
    assert first == {"method": method, "query": {"key": "1", "q": "a&b=#c"}, "body": "[1]"}
    assert second == {"method": method, "query": {"key": "1"}, "body": ""}


@pytest.mark.parametrize(("method", "path"), [("DELETE", "empty"), ("HEAD", "x")])
async def test_an_answer_that_never_has_a_body_is_not_taken_for_a_cut_one(client, method, path):
    async with Resources() as resources:
        assert await client.request(method, path, resources) == {}
