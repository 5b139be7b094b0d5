import asyncio
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

import pytest
import qdrant_edge

from thena_core import ConfigError, Thena
from thena_memory import StoreError
from thena_memory.testing import StoreSuite
from thena_qdrant import Qdrant

WRITER = """
import asyncio, itertools, sys
from thena_qdrant import Qdrant

async def flat(texts):
    return [[1, len(text)] for text in texts]

async def main():
    async with Qdrant(embedder=flat, path=sys.argv[1]) as memory:
        for n in itertools.count(int(sys.argv[2])):
            print(await memory.remember("tea", id=n, payload={"n": n}), flush=True)
            await asyncio.sleep(0.002)

asyncio.run(main())
"""
CARELESS = """
import asyncio, sys
from thena_core import Thena
from thena_qdrant import Qdrant

async def flat(texts):
    return [[1, 1]]

async def note(ctx):
    await ctx.plugin(Qdrant).remember("tea")

app = Thena(note, qdrant={"embedder": flat, "path": sys.argv[1]})
"""


async def flat(texts):
    return [[1, len(text)] for text in texts]


async def scattered(texts):
    return [[each.gauss() for _ in range(8)] for each in map(random.Random, texts)]


def at(path, **settings):
    return Qdrant(path=path, **{"embedder": flat, **settings})


async def ids(memory, **options):
    return {hit.id for hit in await memory.recall("tea", 10_000, **options)}


async def note(ctx):
    memory = ctx.plugin(Qdrant)
    await memory.remember("tea", id=ctx.prompt)
    return await ids(memory)


def engine_of(folder):
    return json.loads((folder / "engine.json").read_text())["engine"]


def shard_of(folder):
    collection = folder / "collections/memory"
    return collection / json.loads((collection / "collection.json").read_text())["shard"]


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    """Kept open, so that the suite starts one engine and not one for each test."""
    folder = tmp_path_factory.mktemp("shared")
    with Thena(note, plugins=[at(folder)]):
        yield folder


class TestEmbeddedStore(StoreSuite):
    @pytest.fixture
    def store(self, shared_folder):
        return at(shared_folder, collection=uuid.uuid4().hex).store


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "a?b", "a#b", "a%2f", "A", "a\n", None])
def test_a_collections_name_is_only_a_name(name):
    with pytest.raises(ConfigError, match="cannot name a collection"):
        at("x", collection=name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "x", "url": "http://127.0.0.1"}, "not both"),
        ({"api_key": "key"}, "Give its url"),
        ({"url": ""}, "^url must be a whole address"),
        ({"path": "http://127.0.0.1"}, "use url"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        Qdrant(embedder=flat, **settings)


async def test_the_folder_is_fixed_at_once_and_is_its_owners_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    memory = Qdrant(embedder=flat)
    monkeypatch.chdir(tmp_path.parent)
    folder = tmp_path / ".thena/memory"
    async with memory:
        await memory.remember("tea")
        assert [p for p in (folder, *folder.rglob("*")) if p.stat().st_mode & 0o077] == []
        port = json.loads((folder / "engine.json").read_text())["port"]
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(bytes(32))
        assert await reader.read() == b""
        writer.close()
    assert sorted(p.name for p in folder.iterdir()) in (
        ["collections"],
        ["collections", "engine.lock"],
    )


async def test_a_path_that_is_a_file_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Choose another path"):
        await at(tmp_path / "file").__aenter__()


async def test_one_object_serves_many_users_and_loops(tmp_path):
    memory = at(tmp_path)
    first, second = Thena(note, plugins=[memory]), Thena(note)
    async with memory:
        engine = engine_of(tmp_path)
        await asyncio.to_thread(first.run_sync, "a")
        await asyncio.gather(first.run("b"), *(second.run(n, plugins=[memory]) for n in "cde"))
        await first.aclose()
        assert await ids(memory) == set("abcde")
    assert (await second.run("f", plugins=[memory])).output == set("abcdef")
    assert engine_of(tmp_path) == engine
    await second.aclose()
    assert not (tmp_path / "engine.json").exists()


async def test_options_of_apps_and_runs_share_a_folder(tmp_path):
    settings = {"embedder": flat, "path": str(tmp_path)}
    async with Thena(note) as app:
        await asyncio.gather(*(app.run(n, qdrant=settings) for n in "abc"))
    async with Thena(note, qdrant=settings) as app:
        assert (await app.run("d", qdrant={"tools": True})).output == set("abcd")
        assert (await app.run("e", qdrant={"collection": "other"})).output == {"e"}
        async with Thena(note, qdrant=at(tmp_path)) as other:
            assert (await other.run("f", qdrant={"tools": True})).output == set("abcdf")
        assert (await app.run("g")).output == set("abcdfg")


async def test_an_option_takes_a_provider_object_and_a_scope(shared_folder):
    class Flat:
        name, model = "toy", "flat"

        async def embed(self, texts, resources):
            return await flat(texts)

    settings = {"embedder": Flat(), "path": shared_folder, "scope": lambda ctx: ctx.data}
    async with Thena(note, qdrant=settings | {"collection": "tenants"}) as app:
        done = await asyncio.gather(*(app.run(name, data=name) for name in "ab"))
    assert [result.output for result in done] == [{"a"}, {"b"}]


@pytest.mark.parametrize("call", ["app.run_sync()", "asyncio.run(app.run())"])
def test_a_script_that_never_closes_its_app_exits_cleanly(tmp_path, call):
    command = [sys.executable, "-W", "error", "-c", CARELESS + call, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert shard_of(tmp_path).exists() and not (tmp_path / "engine.json").exists()


async def test_a_cancelled_call_does_not_leave_its_answer_for_the_next(shared_folder):
    async with at(shared_folder, collection="cancelled") as memory:
        for name in "ab":
            await memory.for_scope(name).remember("tea", id=name)
        for pauses in range(6):
            cut = asyncio.create_task(ids(memory.for_scope("a")))
            for _ in range(pauses):
                await asyncio.sleep(0)
            cut.cancel()
            await asyncio.wait([cut])
            assert await ids(memory.for_scope("b")) == {"b"}


async def test_what_was_acknowledged_survives_kill_9(tmp_path):
    acknowledged = set()
    for start, engine_too in enumerate([False, True, True]):
        command = [sys.executable, "-c", WRITER, tmp_path, str(start * 1000)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
            acknowledged |= {int(writer.stdout.readline()) for _ in range(30)}
            if engine_too:
                os.kill(engine_of(tmp_path), signal.SIGKILL)
            writer.kill()
            acknowledged |= set(map(int, writer.stdout))
    async with at(tmp_path) as memory:
        assert await ids(memory) >= acknowledged
        assert await ids(memory, where={"n": list(acknowledged)}) == acknowledged


async def test_a_dead_engine_is_an_error_and_then_is_replaced(tmp_path):
    async with at(tmp_path) as memory:
        await memory.remember_many({"text": "tea", "id": n} for n in range(3))
        await memory.forget(ids=[1])
        os.kill(engine_of(tmp_path), signal.SIGKILL)
        with pytest.raises(StoreError, match="has stopped"):
            await ids(memory)
        assert await ids(memory) == {0, 2}


def test_a_second_process_is_told_who_has_the_folder(shared_folder):
    command = [sys.executable, "-c", WRITER, shared_folder, "0"]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert second.returncode == 1
    assert f"{shared_folder} is in use by another process (pid {os.getpid()})" in second.stderr


async def test_the_index_builds_itself_and_misses_no_change_made_meanwhile(tmp_path):
    async with at(tmp_path, embedder=scattered) as memory:
        await memory.remember_many(({"text": str(n), "id": n} for n in range(5000)), batch_size=500)
        before, expected, n = shard_of(tmp_path), set(range(5000)), 0
        while shard_of(tmp_path) == before:
            await memory.remember(f"new {n}", id=-n - 1, payload={"n": n})
            await memory.forget(ids=[n])
            expected ^= {n, -n - 1}
            assert await ids(memory, where={"n": {"gte": n}}) == {-n - 1}
            n += 1
            await asyncio.sleep(0.02)
        os.kill(engine_of(tmp_path), signal.SIGKILL)
    async with at(tmp_path, embedder=scattered) as memory:
        assert await ids(memory) == expected
        assert (await memory.recall("4999", 1))[0].id == 4999
    assert list(before.parent.glob("shard-*")) == [shard_of(tmp_path)]
    shard = qdrant_edge.EdgeShard.load(str(shard_of(tmp_path)))
    assert shard.info().indexed_vectors_count > 4000
    shard.close()


@pytest.fixture
def version_1(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


async def test_a_folder_of_format_1_opens_whole(version_1):
    async with at(version_1) as memory:
        hits = await memory.recall("tea", dataset=None)
        assert [(hit.id, hit.text, hit.dataset, hit.payload) for hit in hits] == [
            (1, "tea", "default", {"kinds": ["green", "black"], "cups": 2}),
            ("1", "café au lait", "drinks", {}),
        ]
        assert math.isclose(hits[0].score, 1, abs_tol=1e-5)
        assert await ids(memory, where={"kinds": "green", "cups": {"gt": 1}}) == {1}
        assert [hit.text for hit in await memory.for_scope("acme").recall("tea")] == ["water"]
        await memory.remember("milk", id=1)
        assert [hit.text for hit in await memory.recall("tea")] == ["milk"]


async def test_a_damaged_or_newer_collection_is_an_error_and_is_kept(version_1):
    shard = shard_of(version_1)
    manifest = shard.with_name("collection.json")
    original = manifest.read_text()
    async with at(version_1) as memory:
        for text, message in [("", "damaged"), ('{"format": 2}', "has format 2.*reads format 1")]:
            manifest.write_text(text)
            with pytest.raises(StoreError, match=message):
                await memory.remember("tea")
            assert manifest.read_text() == text and shard.exists()
        manifest.write_text(original)
        for segment in (shard / "segments").iterdir():
            shutil.rmtree(segment)
        with pytest.raises(StoreError, match="segments are missing"):
            await memory.recall("tea")
