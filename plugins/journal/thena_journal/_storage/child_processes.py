"""Keeps a forked child out of its parent's connections.

With PostgreSQL's socket, a child would keep a dead parent's runs held. With SQLite's files, it
would believe that it has the parent's locks, and could write to a log that the parent then deletes.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Protocol


class Connected(Protocol):
    in_use: threading.RLock

    def disown(self) -> None: ...


# A fork is an event of the whole process, and Python has no way to take such a handler back.
_connected = weakref.WeakSet[Connected]()
_listing = threading.RLock()
_held: list[Connected] = []


def keep_from_children(connected: Connected) -> None:
    with _listing:
        _connected.add(connected)


def _before() -> None:
    _listing.acquire()
    for each in list(_connected):
        each.in_use.acquire()
        _held.append(each)


def _in_parent() -> None:
    while _held:
        _held.pop().in_use.release()
    _listing.release()


def _in_child() -> None:
    try:
        for each in _held:
            each.disown()
    finally:
        _in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
