"""The `thena` command, and what another distribution's subcommand needs to behave like it."""

from typing import TYPE_CHECKING

from thena_cli._commands import main
from thena_cli._exits import ExitCode
from thena_cli._options import with_session

if TYPE_CHECKING:
    from thena_cli._session import Session

__all__ = ["ExitCode", "Session", "main", "with_session"]


def __getattr__(name: str) -> object:
    if name != "Session":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from thena_cli._session import Session  # It brings the kernel, which `--help` can do without.

    return Session
