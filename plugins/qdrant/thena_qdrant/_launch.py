"""Finds the engine that this process has on a folder, or starts one."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from thena_memory import StoreError
from thena_qdrant._wire import ADDRESS_FILE, HOST, LOCK_FILE, Channel, command

# The engine of a program that was killed just now needs a moment to notice and let go.
_PATIENCE = 2.0
# One of our own that is closing is sure to let go, however slow the disk is.
_PATIENCE_WITH_OUR_OWN = 30.0
_PAUSE = 0.02


async def connect(folder: Path) -> Channel:
    waited, ours = 0.0, False
    while waited < (_PATIENCE_WITH_OUR_OWN if ours else _PATIENCE):
        try:
            address = await asyncio.to_thread(_address, folder)
        except OSError as error:
            raise StoreError(
                f"The folder {folder} cannot be used: {error}. Choose another path."
            ) from error
        ours = address["owner"] == os.getpid() if address else ours
        if ours and address and (channel := await _greet(address)):
            return channel
        await asyncio.sleep(_PAUSE)
        waited += _PAUSE
    owner = f" (pid {address['owner']})" if address else ""
    raise StoreError(
        f"The folder {folder} is in use by another process{owner}. Close that one or choose "
        "another path. To share memories between processes, use a Qdrant server with url=."
    )


async def _greet(address: dict[str, Any]) -> Channel | None:
    """`None` if that engine is just closing."""
    with suppress(OSError):
        reader, writer = await asyncio.open_connection(HOST, address["port"])
        welcome = b""
        try:
            writer.write(bytes.fromhex(address["key"]))
            welcome = await reader.read(1)
        finally:
            if not welcome:
                writer.close()
        if welcome:
            return Channel(reader, writer)
    return None


def _address(folder: Path) -> dict[str, Any]:
    """Empty while an engine is starting or closing."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _is_free(folder):
        _start(folder)
    try:
        return dict(json.loads((folder / ADDRESS_FILE).read_bytes()))
    except FileNotFoundError:
        return {}


def _is_free(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / LOCK_FILE, timeout=0, mode=0o600):
            (folder / ADDRESS_FILE).unlink(missing_ok=True)  # Left by an engine that was killed.
    except filelock.Timeout:
        return False
    return True


def _start(folder: Path) -> None:
    engine = subprocess.Popen(
        command("server", folder, str(os.getpid())),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the application, which may still want to write.
    )
    assert engine.stdout is not None
    with engine.stdout:
        said = engine.stdout.readline().decode(errors="replace").strip()
    # It may outlive the one who started it, so nobody else can be left to collect it.
    threading.Thread(target=engine.wait, name="thena-qdrant-engine", daemon=True).start()
    if said not in ("ready", "taken"):
        raise StoreError(
            f"The engine for {folder} did not start, and said why on stderr. "
            "Check that qdrant-edge-py is installed for this Python."
        )
