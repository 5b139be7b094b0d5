"""One collection: a manifest, and the shard that it names."""

from __future__ import annotations

import asyncio
import json
import secrets
import shutil
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

import qdrant_edge as edge

from thena_memory import StoreError
from thena_qdrant._engine import files, translate
from thena_qdrant._layout import INDEXES, Json, read_space
from thena_qdrant._wire import command

_MANIFEST = "collection.json"
_UPKEEP_SECONDS = 1
# What is not indexed is scanned, and scanning this many vectors takes about a millisecond.
_MIN_CHANGES = 5000
_CHANGED_SHARE = 0.05


def create(folder: Path, metadata: Json) -> None:
    """Built under another name, so that a crash leaves no half of a collection."""
    draft, name = folder.with_suffix(".new"), _shard_name()
    shutil.rmtree(draft, ignore_errors=True)
    (draft / name).mkdir(parents=True)
    shard = edge.EdgeShard.create(str(draft / name), translate.config(metadata["size"]))
    for field, schema in INDEXES.items():
        shard.update(translate.index(field, schema))
    shard.flush()
    shard.close()
    files.write_json(draft / _MANIFEST, metadata | {"shard": name})
    files.move(draft, folder)


class Collection:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.manifest = _read_manifest(folder)
        self._shard = edge.EdgeShard.load(str(self._path))
        self._remove_other_shards()
        info = self._shard.info()
        self._indexed = set(info.payload_schema)
        self._changes = max(0, info.points_count - info.indexed_vectors_count)
        self._unflushed = False
        self._backlog: deque[edge.UpdateOperation] | None = None
        self._chores = [asyncio.create_task(each) for each in (self._flush(), self._keep_indexed())]

    def upsert(self, points: list[Json]) -> None:
        self._update(translate.upsert(points))
        self._changes += len(points)

    def delete(self, filter: Json) -> None:
        selected = translate.filter_of(filter)
        if count := self._shard.count(edge.CountRequest(filter=selected)):
            self._update(edge.UpdateOperation.delete_points_by_filter(selected))
            self._changes += count

    def search(self, query: Json, indexes: dict[str, Json]) -> list[Json]:
        for field in indexes.keys() - self._indexed:
            self._update(translate.index(field, indexes[field]))
            self._indexed.add(field)
        found = self._shard.query(translate.query(query))
        return [{"score": each.score, "payload": each.payload} for each in found]

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.wait(self._chores)
        if self._unflushed:
            self._shard.flush()
        self._shard.close()

    @property
    def _path(self) -> Path:
        return self._folder / str(self.manifest["shard"])

    def _update(self, operation: edge.UpdateOperation) -> None:
        """Once this returns, the operation is in the write-ahead log."""
        self._shard.update(operation)
        self._unflushed = True
        if self._backlog is not None:
            self._backlog.append(operation)

    async def _flush(self) -> None:
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            if self._unflushed:
                try:
                    self._shard.flush()
                    self._unflushed = False
                except Exception as error:
                    self._warn("could not be flushed to disk", error)

    async def _keep_indexed(self) -> None:
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            if self._changes >= max(_MIN_CHANGES, self._shard.info().points_count * _CHANGED_SHARE):
                self._changes = 0
                try:
                    await self._reindex()
                except Exception as error:
                    self._warn("could not be indexed, so recall is slower", error)
                finally:
                    self._backlog = None
                    self._remove_other_shards()

    async def _reindex(self) -> None:
        """Index a copy while this shard goes on serving, let the copy catch up, and change over."""
        copy = self._folder / _shard_name()
        self._shard.flush()
        files.copy_tree(self._path, copy)
        self._backlog = deque()
        await _build_index(copy)
        fresh = edge.EdgeShard.load(str(copy))
        try:
            while self._backlog:
                fresh.update(self._backlog.popleft())
                await asyncio.sleep(0)
            fresh.flush()
            files.write_json(self._folder / _MANIFEST, self.manifest | {"shard": copy.name})
        finally:
            # The manifest on disk decides, as writing it can fail after it has taken effect.
            self.manifest = _read_manifest(self._folder)
            if self._path == copy:
                self._shard, fresh = fresh, self._shard
            fresh.close()

    def _remove_other_shards(self) -> None:
        for path in self._folder.glob("shard-*"):
            if path != self._path:
                shutil.rmtree(path, ignore_errors=True)

    def _warn(self, what: str, error: Exception) -> None:
        with suppress(OSError):
            print(f"thena-qdrant: {self._folder} {what}: {error}", file=sys.stderr)


async def _build_index(shard: Path) -> None:
    indexer = await asyncio.create_subprocess_exec(*command("indexer", shard))
    try:
        if status := await indexer.wait():
            raise StoreError(f"the indexer ended with status {status}")
    finally:
        if indexer.returncode is None:
            indexer.kill()
            await indexer.wait()


def _read_manifest(folder: Path) -> Json:
    try:
        manifest = dict(json.loads((folder / _MANIFEST).read_bytes()))
        read_space(manifest, folder.name)
        # The engine would take a shard without segments for a new and empty one.
        if not any((folder / manifest["shard"] / "segments").iterdir()):
            raise ValueError("its segments are missing")
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise StoreError(
            f"The collection in {folder} is damaged ({error}). Restore it, or move it away."
        ) from error
    return manifest


def _shard_name() -> str:
    return f"shard-{secrets.token_hex(4)}"
