"""What went wrong with a server, in words that hold none of its settings."""

from __future__ import annotations

from collections.abc import Callable

from mcp.shared.exceptions import ConnectionClosedError

from thena_core import printable
from thena_mcp._http import Refused
from thena_mcp._server import Server

_SHOWN_OUTPUT = 2000


class Failure(Exception):
    def __init__(self, server: Server, summary: str, output: bytes = b"") -> None:
        super().__init__(f"{server.title} {summary}.")
        self._output = server.secrets.hide(output.decode(errors="replace")).strip()

    def report(self, redact: Callable[[str], str]) -> str:
        text = str(self)
        if self._output:
            text += f" Its output ended with:\n{redact(self._output)[-_SHOWN_OUTPUT:]}"
        return printable(text.replace("\r\n", "\n"), keep="\n\t")


def describe(error: BaseException, server: Server) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, Refused) or type(error) is OSError:  # Our own words.
        return str(error)
    if callable(problems := getattr(error, "errors", None)):  # Pydantic's text cuts values short.
        first = problems()[0]
        return f"its answer is not valid at {'.'.join(map(str, first['loc']))} ({first['msg']})"
    return server.secrets.hide(str(error) or type(error).__name__).rstrip(".")
