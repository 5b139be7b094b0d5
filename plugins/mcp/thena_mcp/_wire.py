"""What a link needs of the way to a server."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager

from mcp.client import Transport

from thena_mcp._server import Server

MAX_MESSAGE_BYTES = 64 * 2**20


class Wire(ABC):
    def __init__(self, server: Server, ended: asyncio.Event) -> None:
        self.server = server
        self.ended = ended
        """Set when no new request should be sent."""
        self.greeted = False
        """Whether the handshake is over."""
        self.status = ""
        """The last bad sign: an exit code or an HTTP status."""
        self.output = b""
        """The end of what a child printed, besides its messages."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Transport]: ...

    def is_alive(self) -> bool:
        return not self.ended.is_set()
