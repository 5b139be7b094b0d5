"""Finds a model on disk or, failing that, on the hub, whose client is imported only then."""

from __future__ import annotations

import asyncio
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from thena_core import ConfigError
from thena_local._files import Source, missing_embedder_files, missing_files

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(/.+\.gguf)?")


async def find(kind: Callable[[Source, threading.Event], Path], source: Source) -> Path:
    """Not in a pool, whose threads Python waits for at exit: a download may have stalled."""
    outcome, cancelled = Future[Path](), threading.Event()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(kind(source, cancelled))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="thena-local-download", daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        cancelled.set()


def chat_model(source: Source, cancelled: threading.Event) -> Path:
    """Its folder or GGUF file."""
    path = Path(source.model).expanduser().absolute()
    if path.is_dir():
        if lacking := missing_files(path):
            raise ConfigError(
                f"The folder {path} lacks {', '.join(lacking)}. Name a folder that holds a chat "
                "model in safetensors form, or name a .gguf file itself."
            )
        return path
    if path.is_file():
        if path.suffix != ".gguf":
            raise ConfigError(f"{path} is not a .gguf file. Name the model's folder instead.")
        return path
    if _HUB_NAME.fullmatch(source.model):
        from thena_local._hub import fetch_chat_model

        return fetch_chat_model(source, cancelled)
    raise ConfigError(
        f"There is no folder or file at {path}. Correct the path, or give a name on the "
        'Hugging Face hub, as "OWNER/NAME" or "OWNER/NAME/FILE.gguf".'
    )


def embedding_model(source: Source, cancelled: threading.Event) -> Path:
    """Its folder."""
    path = Path(source.model).expanduser().absolute()
    if not path.exists() and _HUB_NAME.fullmatch(source.model) and source.model.count("/") == 1:
        from thena_local._hub import fetch_embedder

        return fetch_embedder(source, cancelled)
    if lacking := missing_embedder_files(lambda name: (path / name).is_file()):
        raise ConfigError(
            f"{path} lacks {', '.join(lacking)}. Name a folder that holds an embedding model in "
            'ONNX form, or one on the hub, such as "Xenova/all-MiniLM-L6-v2".'
        )
    return path
