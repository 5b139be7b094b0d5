"""The process that owns a folder. It ends when its last connection does, however that ends."""

from __future__ import annotations

import asyncio
import os
import secrets
from contextlib import suppress
from pathlib import Path

import filelock

from thena_memory import StoreError
from thena_qdrant._engine import files
from thena_qdrant._engine.collection import Collection, create
from thena_qdrant._layout import Json
from thena_qdrant._wire import ADDRESS_FILE, HOST, LOCK_FILE, Channel

_LOCK_SECONDS = 0.2
_GREETING_SECONDS = 10


def main(folder: str, owner: str) -> None:
    os.umask(0o077)
    lock = filelock.FileLock(Path(folder, LOCK_FILE), mode=0o600)
    try:
        lock.acquire(timeout=_LOCK_SECONDS)
    except filelock.Timeout:
        print("taken", flush=True)
    else:
        asyncio.run(Server(Path(folder), lock).serve(int(owner)))


class Server:
    def __init__(self, folder: Path, lock: filelock.BaseFileLock) -> None:
        self._folder, self._lock = folder, lock
        self._key = secrets.token_bytes(32)
        self._collections: dict[str, Collection] = {}
        self._users = 0
        self._closing = False
        self._done = asyncio.Event()

    async def serve(self, owner: int) -> None:
        listener = await asyncio.start_server(self._attend, HOST, 0)
        port = listener.sockets[0].getsockname()[1]
        address = {"owner": owner, "engine": os.getpid(), "port": port, "key": self._key.hex()}
        files.write_json(self._folder / ADDRESS_FILE, address)
        print("ready", flush=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._done.wait(), _GREETING_SECONDS)
        if not self._users and not self._closing:  # Whoever started it was cancelled, or died.
            await self._close()
        else:
            await self._done.wait()
        listener.close()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel = Channel(reader, writer)
        try:
            # A cancellation here is the process ending, with a latecomer still at the door.
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                key = await asyncio.wait_for(reader.readexactly(len(self._key)), _GREETING_SECONDS)
                if secrets.compare_digest(key, self._key) and not self._closing:
                    writer.write(b"+")
                    await self._answer_all(channel)
        finally:
            channel.close()

    async def _answer_all(self, channel: Channel) -> None:
        self._users += 1
        try:
            while (request := await channel.receive())["action"] != "leave":
                channel.send(self._answer(request))
        finally:
            self._users -= 1
            if not self._users:
                await self._close()
        channel.send({"result": None})

    def _answer(self, request: Json) -> Json:
        try:
            return {"result": self._perform(**request)}
        except StoreError as error:
            return {"error": str(error)}
        except BaseException as error:  # A Rust panic is no `Exception`.
            name = request["collection"]
            return {"error": f"Qdrant failed on {name!r} in {self._folder}: {error}"}

    def _perform(self, action: str, collection: str, **arguments: Json) -> object:
        if collection not in self._collections:
            folder = self._folder / "collections" / collection
            if not folder.exists():
                if action == "metadata":
                    return None
                if action == "create":
                    create(folder, **arguments)
            self._collections[collection] = Collection(folder)
        opened = self._collections[collection]
        if action in ("metadata", "create"):
            return opened.manifest
        return getattr(opened, action)(**arguments)

    async def _close(self) -> None:
        self._closing = True
        try:
            for collection in self._collections.values():
                await collection.close()
            (self._folder / ADDRESS_FILE).unlink(missing_ok=True)
            self._lock.release()
        finally:
            self._done.set()
