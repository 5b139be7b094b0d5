"""Messages to and from a child process.

The SDK's own transport leaves grandchildren running when a server exits by itself, and does not
notice a server's death while one of them holds the pipe.
"""

from __future__ import annotations

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from typing import Any, Self

import anyio
from mcp.client import Transport
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from thena_mcp._child import Child
from thena_mcp._server import program
from thena_mcp._wire import MAX_MESSAGE_BYTES, Wire

_KEPT_OUTPUT_BYTES = 2**16
_POLL_SECONDS = 0.25


class Stdio(Wire):
    _child: Child | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Transport]:
        if sys.platform == "win32":  # There the SDK's job object ends the whole tree.
            names = ("command", "args", "env", "cwd")
            given = StdioServerParameters(**{name: getattr(self.server, name) for name in names})
            with open(os.devnull, "w") as nowhere:  # noqa: ASYNC230
                yield stdio_client(given, nowhere)
            return
        loop = asyncio.get_running_loop()
        child = self._child = self._start()
        reader = asyncio.StreamReader(MAX_MESSAGE_BYTES)
        # A pipe that is given to the loop is the loop's to close: uvloop would close it twice.
        pipes: list[Any] = [child.process.stdin, child.process.stdout, child.process.stderr]
        async with AsyncExitStack() as stack:
            stack.callback(child.kill)  # It awaits nothing, so no cancellation can cut it short.
            stack.callback(lambda: [pipe.close() for pipe in pipes])
            errors, printed = await loop.connect_read_pipe(lambda: _Output(self), pipes.pop())
            stack.callback(errors.close)
            protocol = asyncio.StreamReaderProtocol(reader)
            stdout, _ = await loop.connect_read_pipe(lambda: protocol, pipes.pop())
            stack.callback(stdout.close)
            stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, pipes.pop())
            stack.callback(loop.create_task(self._watch(child, stdout)).cancel)
            try:
                streams = _Streams(self, reader, stdin)
                yield nullcontext((streams, streams))
            finally:
                hung_up_first = self.ended.is_set()
                if not stdin.is_closing():
                    stdin.abort()
                if (code := await child.stop()) is not None and hung_up_first:
                    self.status = self.status or f"it exited with code {code}"
                await asyncio.wait([printed.closed], timeout=_POLL_SECONDS)

    def _start(self) -> Child:
        command, cwd = self.server.command, self.server.cwd
        if cwd and not os.path.isdir(cwd):
            raise OSError(f"its cwd {cwd!r} is not a folder")
        try:
            return Child(self.server)
        except OSError as error:
            fix = "Install it, or give its full path"
            if program(command) != command:
                fix = 'Write each argument apart, as in MCP("npx", "-y", "a-server")'
            raise OSError(f"cannot run {program(command)!r} ({error.strerror}). {fix}") from None

    async def _watch(self, child: Child, stdout: asyncio.ReadTransport) -> None:
        """A grandchild can keep the pipe open after the server has died."""
        while child.is_running():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.sleep(_POLL_SECONDS)  # Its last answer may still be in the pipe.
        stdout.close()

    def is_alive(self) -> bool:
        return super().is_alive() and (self._child is None or self._child.is_running())

    def keep(self, output: bytes) -> None:
        self.output = (self.output + output)[-_KEPT_OUTPUT_BYTES:]


class _Output(asyncio.Protocol):
    def __init__(self, wire: Stdio) -> None:
        self._wire = wire
        self.closed = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._wire.keep(data)

    def connection_lost(self, _: Exception | None) -> None:
        self.closed.set_result(None)


class _Streams:
    """Both of the SDK's streams. The pipes belong to the wire, which closes them."""

    def __init__(
        self, wire: Stdio, reader: asyncio.StreamReader, stdin: asyncio.WriteTransport
    ) -> None:
        self._wire, self._reader, self._stdin = wire, reader, stdin

    async def send(self, item: SessionMessage, /) -> None:
        if self._stdin.is_closing():
            self._wire.ended.set()
            raise anyio.BrokenResourceError
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._stdin.write(line.encode() + b"\n")

    async def receive(self) -> SessionMessage:
        while line := await self._line():
            with suppress(ValueError, RecursionError):
                data = json.loads(line.decode("utf-8-sig", "replace"))
                return SessionMessage(jsonrpc_message_adapter.validate_python(data, by_name=False))
            self._wire.keep(line)  # Servers do print banners and logs there.
            await asyncio.sleep(0)
        self._wire.ended.set()
        raise anyio.ClosedResourceError

    async def _line(self) -> bytes:
        try:
            return await self._reader.readline()
        except ValueError:
            self._wire.status = f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
            return b""

    __anext__ = receive

    def __aiter__(self) -> Self:
        return self

    async def aclose(self, *_: Any) -> None:
        pass

    __aexit__ = aclose

    async def __aenter__(self) -> Self:
        return self
