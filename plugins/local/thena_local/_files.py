"""Where a model's files are."""

from __future__ import annotations

import asyncio
import json
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import attrs

from thena_core import ConfigError

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
GRAPHS = ("onnx/model.onnx", "model.onnx")
POOLING = "1_Pooling/config.json"
SENTENCE_SETTINGS = "sentence_bert_config.json"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(/.+\.gguf)?")


@attrs.frozen
class Source:
    """A model's name and how to fetch it. Equal sources are the same files."""

    model: str
    revision: str | None
    cache_dir: str | None
    hub_url: str | None = attrs.field(repr=False)
    token: str | None = attrs.field(repr=False)
    progress: bool = attrs.field(eq=False)


def on_disk(model: str) -> Path | None:
    """The folder or GGUF file that `model` names, or `None` if it is a name on the hub."""
    path = Path(model).expanduser().absolute()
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
    if _HUB_NAME.fullmatch(model):
        return None
    raise ConfigError(
        f"There is no folder or file at {path}. Correct the path, or give a name on the "
        'Hugging Face hub, as "OWNER/NAME" or "OWNER/NAME/FILE.gguf".'
    )


def embedder_on_disk(model: str) -> Path | None:
    """The folder that `model` names, or `None` if it is a name on the hub."""
    path = Path(model).expanduser().absolute()
    if not path.exists() and _HUB_NAME.fullmatch(model) and model.count("/") == 1:
        return None
    if lacking := missing_embedder_files(lambda name: (path / name).is_file()):
        raise ConfigError(
            f"{path} lacks {', '.join(lacking)}. Name a folder that holds an embedding model in "
            'ONNX form, or one on the hub, such as "Xenova/all-MiniLM-L6-v2".'
        )
    return path


def missing_embedder_files(has: Callable[[str], bool]) -> list[str]:
    graph = next(filter(has, GRAPHS), GRAPHS[0])
    return [name for name in (*SETTINGS, graph) if not has(name)]


def missing_files(folder: Path) -> list[str]:
    """What the folder still needs to be a whole model."""
    names = [*SETTINGS, *weight_files(folder)]
    return [name for name in names if not (folder / name).is_file()]


def weight_files(folder: Path) -> list[str]:
    shards = read_json(folder / WEIGHTS_INDEX).get("weight_map")
    return sorted(set(shards.values())) if shards else [WEIGHTS]


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, which is empty when there is no such file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, TypeError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read ({error}). Fetch that file again.") from None


async def in_daemon(find: Callable[[], Path]) -> Path:
    """Python waits for a pool's threads at exit, and a stalled download must not hold it."""
    outcome: Future[Path] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(find())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="thena-local-download", daemon=True).start()
    return await asyncio.wrap_future(outcome)
