"""What an application and its engine agree on: two files, the messages, and how to start one."""

from __future__ import annotations

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import orjson

HOST = "127.0.0.1"
LOCK_FILE = "engine.lock"
ADDRESS_FILE = "engine.json"

_HEADER = 8
_BOOT = (
    "import importlib, json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "importlib.import_module(sys.argv[2]).main(*sys.argv[3:])"
)


def command(module: str, folder: Path, *arguments: str) -> list[str]:
    """Runs a module of `_engine` with this process's import path, and without its `__main__`."""
    path = json.dumps([str(each) for each in sys.path if each])
    target = f"thena_qdrant._engine.{module}"
    return [sys.executable, "-P", "-c", _BOOT, path, target, str(folder), *arguments]


class Channel:
    """JSON messages, each after its size."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._size: int | None = None

    def send(self, message: object) -> None:
        body = orjson.dumps(message)
        self._writer.write(len(body).to_bytes(_HEADER) + body)

    async def receive(self) -> Any:
        """Safe to cancel: the next call goes on where this one was."""
        if self._size is None:
            self._size = int.from_bytes(await self._reader.readexactly(_HEADER))
        body = await self._reader.readexactly(self._size)
        self._size = None
        return orjson.loads(body)

    def close(self) -> None:
        self._writer.close()
