"""Which files a model needs."""

from __future__ import annotations

import json
from collections.abc import Callable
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


@attrs.frozen
class Source:
    """A model's name and how to fetch it. Equal sources are the same files."""

    model: str
    revision: str | None
    cache_dir: str | None
    hub_url: str | None = attrs.field(repr=False)
    token: str | None = attrs.field(repr=False)
    progress: bool = attrs.field(eq=False)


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
