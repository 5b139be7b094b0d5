"""A server's process, and all that it starts, on POSIX."""

from __future__ import annotations

import asyncio
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

from mcp.client.stdio import get_default_environment

from thena_mcp._server import Server

_EXIT_SECONDS, _TERM_SECONDS = 2, 1
# Its input ends when the host does, however that happens. It then does what `stop` would have.
_GUARD = f"""
read line; sleep {_EXIT_SECONDS}
kill -s TERM -- "-$1" && sleep {_TERM_SECONDS} && kill -s KILL -- "-$1"
"""


class Child:
    """Not an asyncio subprocess, whose start and end can both be cut by a cancellation."""

    def __init__(self, server: Server) -> None:
        harmless = get_default_environment()
        self.process = Popen(
            [server.command, *server.args],
            env=harmless | server.env,
            cwd=server.cwd,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        self._guard: Popen[bytes] | None = None
        with suppress(OSError):  # Some containers have no shell.
            self._guard = Popen(
                ["/bin/sh", "-c", _GUARD, "thena-mcp-guard", str(self.process.pid)],
                env=harmless,
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                start_new_session=True,
            )

    def is_running(self) -> bool:
        return self.process.poll() is None

    async def stop(self) -> int | None:
        """After its input was closed. Gives the exit code, if it left of its own accord."""
        await _wait_while(self.is_running, _EXIT_SECONDS)
        code = self.process.returncode
        self._signal(signal.SIGTERM)
        await _wait_while(lambda: self.is_running() or self._signal(0), _TERM_SECONDS)
        return code

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        if self._guard:
            with self._guard:
                self._guard.kill()
        with suppress(TimeoutExpired):  # One that runs as another user ignores us.
            self.process.wait(_TERM_SECONDS)

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self.process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True


async def _wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
