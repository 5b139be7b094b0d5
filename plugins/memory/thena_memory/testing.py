"""The tests that every `VectorStore` must pass. Needs pytest and pytest-asyncio.

Subclass `StoreSuite` under a name that starts with `Test`, and give it a fixture `store`, which
is a store whose collection does not exist yet.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping
from typing import Any

import pytest

from thena_core import ConfigError, Resources
from thena_memory import Hit, Id, Memory, ScopedMemory, Space, VectorStore

__all__ = ["StoreSuite"]

_ODD_KEYS = ["scope", "dataset", "text", "id", "a.b", "a[0]", "a[]", '"', "'; --", "", "é ü"]
_PAYLOADS: dict[str, dict[str, Any]] = {
    "one": {"v": 1},
    "one as float": {"v": 1.0},
    "one as text": {"v": "1"},
    "true": {"v": True},
    "null": {"v": None},
    "fraction": {"v": 2.5},
    "large": {"v": 2**62 + 1},
    "list": {"v": [0, 9, "x"], "w": "y"},
    "nested": {"v": {"w": 1}, "w": [[1]]},
    "absent": {},
}
_FILTERS: list[tuple[dict[str, Any], set[str]]] = [
    ({"v": 1}, {"one", "one as float"}),
    ({"v": 1.0}, {"one", "one as float"}),
    ({"v": "1"}, {"one as text"}),
    ({"v": True}, {"true"}),
    ({"v": False}, set()),
    ({"v": None}, {"null"}),
    ({"v": 2**62}, set()),
    ({"v": 2**62 + 1}, {"large"}),
    ({"v": ["x", 2.5, True]}, {"list", "fraction", "true"}),
    ({"v": []}, set()),
    ({"v": {"gte": 1, "lte": 2.5}}, {"one", "one as float", "fraction"}),
    ({"v": {"gt": 1, "lt": 9}}, {"fraction"}),
    ({"v": {"gt": 5}, "w": "y"}, {"list"}),
    ({"v.w": 1}, set()),
    ({"w": 1}, set()),
    ({"unknown": {"gt": 0}}, set()),
]


async def _angles(texts: list[str]) -> list[list[float]]:
    """A text is a direction, in degrees."""
    return [[math.cos(angle), math.sin(angle)] for angle in map(math.radians, map(float, texts))]


async def _everything(
    memory: Memory | ScopedMemory, where: Mapping[str, Any] | None = None
) -> list[Hit]:
    return await memory.recall("0", 500, dataset=None, where=where)


async def _ids(memory: Memory | ScopedMemory, where: Mapping[str, Any] | None = None) -> set[Id]:
    return {hit.id for hit in await _everything(memory, where)}


def _expect(found: object, wanted: object, about: object = "") -> None:
    # pytest explains a failed `assert` only in test modules.
    if found != wanted:
        raise AssertionError(f"Found {found!r}, and expected {wanted!r}. {about}")


@pytest.mark.asyncio
class StoreSuite:
    async def test_a_collection_is_made_once_and_keeps_its_space(self, store: VectorStore) -> None:
        first = Space(model="first", size=2)
        async with Resources() as resources:
            _expect(await store.space(resources), None)
            await asyncio.gather(*(store.create(first, resources) for _ in range(3)))
            await store.create(Space(model="second", size=3), resources)
        async with Resources() as resources:
            _expect(await store.space(resources), first)

    async def test_another_model_is_refused_and_nothing_is_lost(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles, embedding_model="old") as memory:
            await memory.remember("0", id=1)
            async with Memory(store, embedder=_angles, embedding_model="new") as other:
                for call in (other.remember, other.recall):
                    with pytest.raises(ConfigError, match=r"old \(2 .* new \(2 "):
                        await call("0")
            _expect(await _ids(memory), {1})

    async def test_the_nearest_come_first_with_their_cosines(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles) as memory:
            _expect(await memory.recall("0"), [])
            await memory.remember_many(["90", "0", "180", "60"], batch_size=3)
            hits = await memory.recall("0")
            _expect([hit.text for hit in hits], ["0", "60", "90", "180"])
            _expect([hit.score for hit in hits], pytest.approx([1, 0.5, 0, -1], abs=1e-3))
            _expect(await memory.recall("0", 2), hits[:2])
            _expect(await memory.recall("0", score_threshold=0.4), hits[:2])

    async def test_a_memory_comes_back_as_it_was_given(self, store: VectorStore) -> None:
        ids: list[Id] = [1, "1", 0, "", -5, 10**30, "a/b 'c' é", "x" * 2000]
        payload = {"a": [1, 2.5, None, {"b": True}], "é": "🙂\n", "large": 2**63 - 1}
        async with Memory(store, embedder=_angles) as memory:
            for angle, id in enumerate(ids):
                await memory.remember(f" {angle * 10}\n", id=id, dataset="é", payload=payload)
        async with Memory(store, embedder=_angles) as memory:
            found = [(h.id, h.text, h.dataset, h.payload) for h in await _everything(memory)]
        _expect(found, [(id, f" {n * 10}\n", "é", payload) for n, id in enumerate(ids)])

    async def test_an_id_is_replaced_within_its_dataset(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles) as memory:
            await memory.remember("10", id=1, payload={"old": 1})
            await memory.remember("20", id=1, dataset="other")
            await memory.remember_many([{"text": "5", "id": 1}, {"text": "30", "id": 1}])
            _expect([hit.text for hit in await _everything(memory)], ["20", "30"])
            _expect([hit.text for hit in await memory.recall("0", 1)], ["30"])
            _expect(await _ids(memory, {"old": 1}), set())
            _expect(await _ids(memory, {"old": {"gt": 0}}), set())

    async def test_where_means_the_same_on_every_store(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles) as memory:
            await memory.remember_many(
                {"text": "0", "id": id, "payload": payload} for id, payload in _PAYLOADS.items()
            )
            for where, wanted in _FILTERS:
                _expect(await _ids(memory, where), wanted, where)

    async def test_where_is_applied_before_the_limit(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles) as memory:
            await memory.remember_many({"text": str(n), "payload": {"n": n}} for n in range(150))
            hits = await memory.recall("0", 2, where={"n": {"gte": 140}})
            _expect([hit.text for hit in hits], ["140", "141"])

    async def test_any_payload_key_is_only_a_payload_key(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles) as memory:
            ours, theirs = memory.for_scope("ours"), memory.for_scope("theirs")
            await theirs.remember("0", id="theirs", dataset="theirs")
            for key in _ODD_KEYS:
                await ours.remember("0", id=key, payload={key: ["theirs", 7]})
                await ours.forget(where={key: "ours"}, dataset=None)
                _expect(await _ids(ours, {key: "theirs"}), {key})
                _expect(await _ids(ours, {key: {"gte": 7}}), {key})
            _expect(await _ids(ours), set(_ODD_KEYS))
            _expect(await _ids(theirs), {"theirs"})

    async def test_scopes_share_nothing(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles) as memory:
            views: list[Memory | ScopedMemory] = [memory, *map(memory.for_scope, ["a", "A", "a b"])]
            for angle, view in enumerate(views):
                await view.remember(str(angle), id=1, payload={"k": 1})
            await memory.forget(dataset="default")
            await views[1].forget(ids=[1], dataset=None)
            await views[1].forget(where={"k": 1})
            found = [[hit.text for hit in await _everything(view)] for view in views]
            _expect(found, [[], [], ["2"], ["3"]])

    @pytest.mark.parametrize(
        ("selection", "forgotten"),
        [
            ({}, ""),
            ({"dataset": None}, ""),
            ({"ids": []}, ""),
            ({"where": {}}, ""),
            ({"ids": [], "dataset": "other"}, ""),
            ({"where": {}, "dataset": "other"}, ""),
            ({"where": {"k": []}}, ""),
            ({"ids": [1], "where": {"k": 2}}, ""),
            ({"ids": [1, "unknown"]}, "1"),
            ({"ids": [1], "dataset": None}, "13"),
            ({"where": {"k": 2}}, "2"),
            ({"where": {"k": {"gt": 1}}, "dataset": None}, "23"),
            ({"dataset": "other"}, "3"),
        ],
        ids=str,
    )
    async def test_forget_removes_only_what_is_selected(
        self, store: VectorStore, selection: dict[str, Any], forgotten: str
    ) -> None:
        async with Memory(store, embedder=_angles) as memory:
            await memory.forget(**selection)
            await memory.remember("1", id=1, payload={"k": 1})
            await memory.remember("2", id="1", payload={"k": 2})
            await memory.remember("3", id=1, payload={"k": 2}, dataset="other")
            await memory.forget(**selection)
            _expect({hit.text for hit in await _everything(memory)}, set("123") - set(forgotten))

    async def test_calls_may_overlap(self, store: VectorStore) -> None:
        async with Memory(store, embedder=_angles) as memory:

            async def write_and_read(n: int) -> set[Id]:
                tenant = memory.for_scope(str(n))
                await tenant.remember("0", id=n)
                return await _ids(tenant)

            found = await asyncio.gather(*map(write_and_read, range(20)))
            _expect(found, [{n} for n in range(20)])
