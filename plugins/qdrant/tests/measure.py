"""Recall's speed, quality and stalls of the event loop, beside qdrant-client's local mode.

python plugins/qdrant/tests/measure.py [COUNT] [--alone]
"""

import asyncio
import statistics
import sys
import tempfile
import time
import warnings
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np

from thena_qdrant import Qdrant

COUNT = int(next((word for word in sys.argv[1:] if word.isdigit()), 100_000))
SIZE, LATENT, QUERIES, LIMIT = 384, 24, 200, 5

# Like embeddings, and unlike uniform noise, these vary in far fewer directions than they have.
random = np.random.default_rng(0)
VECTORS = random.normal(size=(COUNT + QUERIES, LATENT)) @ random.normal(size=(LATENT, SIZE))
VECTORS += random.normal(size=VECTORS.shape)
VECTORS = (VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)).astype(np.float32)
DATASET, COLOUR, YEAR = (random.integers(kinds, size=COUNT) for kinds in (10, 5, 100))
CASES = {
    "one dataset of 10": ({"dataset": "d0"}, DATASET == 0),
    "dataset and equality": (
        {"dataset": "d0", "where": {"colour": 1}},
        (DATASET == 0) & (COLOUR == 1),
    ),
    "equality, 20%": ({"dataset": None, "where": {"colour": 1}}, COLOUR == 1),
    "range, 30%": ({"dataset": None, "where": {"year": {"gte": 70}}}, YEAR >= 70),
    "range, 8%": ({"dataset": None, "where": {"year": {"lt": 8}}}, YEAR < 8),
    "no filter": ({"dataset": None}, YEAR >= 0),
}


async def look_up(texts):
    return VECTORS[[int(text) for text in texts]]


@asynccontextmanager
async def watched(what):
    """Prints by how much a 1 ms timer was late at worst."""
    late = [0.0]

    async def tick():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            late.append(time.perf_counter() - before - 0.001)

    ticker, start = asyncio.create_task(tick()), time.perf_counter()
    yield
    ticker.cancel()
    print(f"{what}: {time.perf_counter() - start:.1f} s, longest stall {max(late) * 1e3:.1f} ms")


async def timed(call):
    start = time.perf_counter()
    return await call, (time.perf_counter() - start) * 1e3


def summary(times):
    p95 = statistics.quantiles(times, n=20)[-1]
    return f"median {statistics.median(times):.2f} ms, p95 {p95:.2f}, worst {max(times):.0f}"


async def recall_while_indexing(memory, folder):
    """Until no second shard has been seen for 3 seconds."""
    times, seen = [], time.monotonic()
    while time.monotonic() - seen < 3:
        if len(list(folder.glob("collections/memory/shard-*"))) > 1:
            seen = time.monotonic()
        times.append((await timed(memory.recall(str(COUNT), dataset="d0")))[1])
        await asyncio.sleep(0.05)
    print(f"  recall meanwhile: {summary(times)}")


async def embedded(folder):
    async with Qdrant(embedder=look_up, path=folder) as memory:
        async with watched("doing nothing"):
            await asyncio.sleep(3)
        async with watched("remember_many"):
            await memory.remember_many(
                {
                    "text": str(n),
                    "id": n,
                    "dataset": f"d{DATASET[n]}",
                    "payload": {"colour": int(COLOUR[n]), "year": int(YEAR[n])},
                }
                for n in range(COUNT)
            )
        async with watched("index building"):
            await recall_while_indexing(memory, folder)
        scores = VECTORS[COUNT:] @ VECTORS[:COUNT].T
        for name, (options, selected) in CASES.items():
            exact = [np.argsort(np.where(selected, -row, 2))[:LIMIT].tolist() for row in scores]
            _, first = await timed(memory.recall(str(COUNT), **options))
            times, found = [], 0
            async with watched(name):
                for n, best in enumerate(exact):
                    hits, took = await timed(memory.recall(str(COUNT + n), LIMIT, **options))
                    times.append(took)
                    found += len({hit.id for hit in hits} & set(best))
            print(
                f"  first {first:.0f} ms, {summary(times)}, {found / QUERIES / LIMIT:.1%} of exact"
            )
        times = [(await timed(memory.remember(str(n), id=-n)))[1] for n in range(QUERIES)]
        print(f"remember: {summary(times)}")
    async with watched("opening again"), Qdrant(embedder=look_up, path=folder) as memory:
        await memory.recall(str(COUNT))


def local_mode():
    from qdrant_client import QdrantClient, models

    warnings.simplefilter("ignore")  # It says that it is not meant for this size.
    client = QdrantClient(":memory:")
    client.create_collection("memory", models.VectorParams(size=SIZE, distance="Cosine"))
    payloads = [{"dataset": f"d{each}"} for each in DATASET]
    client.upload_collection("memory", VECTORS[:COUNT], payloads, range(COUNT))
    one = models.Filter(must=[{"key": "dataset", "match": {"value": "d0"}}])
    times = []
    for vector in VECTORS[COUNT : COUNT + 20]:
        start = time.perf_counter()
        client.query_points("memory", vector.tolist(), query_filter=one, limit=LIMIT)
        times.append((time.perf_counter() - start) * 1e3)
    print(f"qdrant-client's local mode, one dataset of 10: {summary(times)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(embedded(Path(scratch)))
    if "--alone" not in sys.argv:
        local_mode()
