"""Keeps the SDK's warnings, which quote what a server sent, off the host's terminal."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import mcp
from mcp.client import session

_SDK_FOLDER = os.path.dirname(mcp.__file__) + os.sep
_CLIENT_SIDE = ("mcp.client", "mcp.shared", "mcp.os")


@contextmanager
def sdk_quiet() -> Iterator[None]:
    """Python prints a warning that no handler takes. A host's own handlers still get them."""

    def is_wanted(record: logging.LogRecord) -> bool:
        # The session's logger is named "client", as one of the host's may be.
        is_sdks = record.pathname.startswith(_SDK_FOLDER)
        return not is_sdks or logging.getLogger(record.name).hasHandlers()

    names = [
        name for name in list(logging.root.manager.loggerDict) if name.startswith(_CLIENT_SIDE)
    ]
    with ExitStack() as stack:
        for logger in [session.logger, *map(logging.getLogger, names)]:
            logger.addFilter(is_wanted)
            stack.callback(logger.removeFilter, is_wanted)
        yield
