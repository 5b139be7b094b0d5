"""One event loop's connection to a folder's engine."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from thena_memory import StoreError
from thena_qdrant._launch import connect
from thena_qdrant._wire import Channel


class Link:
    """After the engine has died, the next request starts a new one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._channel: Channel | None = None
        self._turn = asyncio.Lock()
        self._unread = 0
        self._closed = False

    async def __aenter__(self) -> Self:
        self._channel = await connect(self._folder)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            async with self._turn:
                self._closed = True
                if self._channel:
                    with suppress(StoreError):  # The last to leave waits until the folder is free.
                        await self._exchange(self._channel, {"action": "leave"})
        finally:
            self._drop()

    async def ask(self, action: str, **arguments: object) -> Any:
        async with self._turn:
            if self._closed:
                raise StoreError(f"The memory in {self._folder} was closed during this call.")
            self._channel = self._channel or await connect(self._folder)
            return await self._exchange(self._channel, {"action": action, **arguments})

    async def _exchange(self, channel: Channel, request: dict[str, object]) -> Any:
        try:
            channel.send(request)
            self._unread += 1
            while self._unread:  # A caller who was cancelled has left its answer behind.
                answer = await channel.receive()
                self._unread -= 1
        except (OSError, asyncio.IncompleteReadError):
            self._drop()
            raise StoreError(
                f"The engine for {self._folder} has stopped. Try again, which starts another."
            ) from None
        if "error" in answer:
            raise StoreError(answer["error"])
        return answer["result"]

    def _drop(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel, self._unread = None, 0
