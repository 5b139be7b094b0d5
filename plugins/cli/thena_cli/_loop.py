"""One event loop for the whole command, on the main thread, as a script's `asyncio.run` is."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from thena_cli._interrupts import Interrupts

T = TypeVar("T")


class Loop:
    def __init__(self, interrupts: Interrupts) -> None:
        self._runner, self._interrupts = asyncio.Runner(), interrupts

    def finish(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` to its end, which a first signal does not cut."""
        with self._interrupts.calling(lambda: None):
            return self._runner.run(work)

    def attempt(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work`. A signal cancels it, and is then a `KeyboardInterrupt`."""
        loop = self._runner.get_loop()
        task = loop.create_task(work)
        with self._interrupts.calling(lambda: loop.call_soon_threadsafe(task.cancel)):
            try:
                return loop.run_until_complete(task)
            except asyncio.CancelledError:
                raise KeyboardInterrupt from None

    def beside(self, blocking: Callable[[], T]) -> T:
        """Call what needs the main thread, while another keeps pages and connections alive."""
        loop = self._runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, name="thena-idle", daemon=True)
        thread.start()
        try:
            return blocking()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()

    def close(self) -> None:
        with self._interrupts.calling(lambda: None):
            self._runner.close()
