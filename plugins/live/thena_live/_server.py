"""The port, and a thread with its own loop, so that a run that blocks does not freeze the page."""

from __future__ import annotations

import asyncio
import errno
import os
import socket
import threading
from concurrent.futures import Future
from contextlib import closing, suppress

from thena_core import ConfigError, log_failure
from thena_live._store import Store


class Server:
    """Listens from the moment it is made, on the first of `ports` that is free."""

    def __init__(self, ports: list[int], token: str, store: Store) -> None:
        self._listener = _listen(ports)
        self.port: int = self._listener.getsockname()[1]
        self.stopped: Future[None] = Future()
        self.stopped.set_running_or_notify_cancel()  # A waiter that is cancelled cannot cancel it.
        self._token, self._store = token, store
        self._loop = asyncio.SelectorEventLoop()
        self._stopping = self._loop.create_future()
        threading.Thread(target=self._main, name="thena-live", daemon=True).start()

    def stop(self) -> None:
        with suppress(RuntimeError):  # It has failed, and said so.
            self._loop.call_soon_threadsafe(self._stopping.set_result, None)

    def _main(self) -> None:
        try:
            with self._listener, closing(self._loop):
                self._loop.run_until_complete(self._serve())
        except Exception as error:
            log_failure("The live view's server failed", error)
        finally:
            self.stopped.set_result(None)

    async def _serve(self) -> None:
        # Importing aiohttp costs more than most runs, so it waits for the first visitor.
        woken = asyncio.Event()
        self._stopping.add_done_callback(lambda _: woken.set())
        self._loop.add_reader(self._listener, woken.set)
        await woken.wait()
        self._loop.remove_reader(self._listener)
        if not self._stopping.done():
            from thena_live._site import Site

            await Site(self.port, self._token, self._store, self._stopping).serve(self._listener)


def _listen(ports: list[int]) -> socket.socket:
    *preferred, port = ports
    for each in preferred:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", each))
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        if error.errno == errno.EADDRINUSE:
            cause = "it is in use, by another program or by another Live in this one"
        raise ConfigError(
            f"The live view cannot listen on port {port}: {cause}. Choose another, or a free one "
            'with live={"port": 0}. Runs and apps that overlap can share one Live object.'
        ) from None
