import traceback

import pytest
from qdrant_client import models
from standin import closed_port

from thena_core import Thena
from thena_memory import StoreError
from thena_memory.testing import StoreSuite
from thena_qdrant import Qdrant


async def flat(texts):
    return [[1, len(text)] for text in texts]


async def look(ctx):
    return await ctx.plugin(Qdrant).recall("tea")


def on(stand_in, **settings):
    return Qdrant(embedder=flat, **{"url": stand_in.url, "api_key": stand_in.key, **settings})


class TestServerStore(StoreSuite):
    @pytest.fixture
    def store(self, server_settings):
        return Qdrant(embedder=flat, **server_settings).store


async def test_indexes_are_made_and_missing_ones_are_made_again(stand_in):
    for _ in range(2):
        stand_in.indexes.clear()
        async with on(stand_in) as memory:
            await memory.remember("tea")
        assert stand_in.indexes["scope"].is_tenant and "dataset" in stand_in.indexes


async def test_a_read_only_key_recalls_and_cannot_write(stand_in):
    async with on(stand_in) as memory:
        await memory.remember("tea")
    del stand_in.indexes["id"]
    async with on(stand_in, api_key=stand_in.read_only_key) as memory:
        assert len(await memory.recall("tea")) == 1
        with pytest.raises(StoreError, match="403.*Check api_key"):
            await memory.remember("coffee")


async def test_a_wrong_key_is_an_error_that_does_not_show_it(stand_in):
    key = "wrong-" + "k" * 20
    async with on(stand_in, api_key=key) as memory:
        with pytest.raises(StoreError, match="401.*Check api_key") as caught:
            await memory.recall("tea")
    assert key not in "".join([repr(memory), *traceback.format_exception(caught.value)])


async def test_a_failing_server_is_never_an_empty_one(stand_in):
    async def fails(message, **settings):
        async with Thena(look, plugins=[on(stand_in, **settings)], http={"retries": 0}) as app:
            with pytest.raises(StoreError, match=message) as caught:
                await app.run()
        assert "Tried" not in str(caught.value)

    await fails("404.*Check url", url=f"{stand_in.url}/dashboard")
    await fails("cannot be reached", url=closed_port())
    stand_in.failure = 500
    await fails("500.*Service internal error")


async def test_a_collection_that_was_dropped_is_an_error(stand_in):
    async with on(stand_in) as memory:
        await memory.remember("tea")
        stand_in.client.delete_collection("memory")
        with pytest.raises(StoreError, match="still exists"):
            await memory.recall("tea")


@pytest.mark.parametrize(
    ("metadata", "message"), [(None, "not Thena's"), ({"thena": {"format": 2}}, "has format 2")]
)
async def test_a_collection_of_another_kind_is_left_alone(stand_in, metadata, message):
    vectors = models.VectorParams(size=2, distance="Cosine")
    stand_in.client.create_collection("memory", vectors, metadata=metadata)
    async with on(stand_in) as memory:
        with pytest.raises(StoreError, match=message):
            await memory.remember("tea")
    assert (stand_in.client.count("memory").count, stand_in.indexes) == (0, {})
