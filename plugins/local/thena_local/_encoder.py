"""A sentence embedding model on ONNX Runtime."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped, unused-ignore]
from tokenizers import Tokenizer

from thena_core import ConfigError, ProviderError
from thena_local._files import GRAPHS, POOLING, SENTENCE_SETTINGS, read_json

# Attention costs the square of the length, whatever a model says that it can take.
_MAX_WINDOW = 512
_FATAL_ONLY = 4


class Encoder:
    def __init__(self, model: str, folder: Path) -> None:
        self._model = model
        self._first_token_only = _pools_by_first_token(model, folder)
        try:
            tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
            tokenizer.truncation = tokenizer.padding = None
            self._tokenizer = tokenizer.compile()
            self._session = _session(next(folder / g for g in GRAPHS if (folder / g).is_file()))
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise ConfigError(f"{model} cannot be loaded: {error}. Fetch it again.") from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        # The marks that go around every text, such as [CLS] and [SEP].
        bare, marked = self._tokens("a"), self._tokenizer.encode("a").ids
        start = marked.index(bare[0])
        self._before, self._after = marked[:start], marked[start + len(bare) :]
        self._room = _window(folder) - len(self._before) - len(self._after)

    def encode(self, text: str) -> list[float]:
        try:
            tokens = self._tokens(text)
            parts = np.array_split(tokens, max(1, math.ceil(len(tokens) / self._room)))
            total = np.sum([self._pooled(part.tolist()) for part in parts], axis=0)
        except Exception as error:
            raise ProviderError(f"{self._model} could not embed a text: {error}") from error
        vector: list[float] = (total / np.linalg.norm(total)).tolist()
        return vector

    def _tokens(self, text: str) -> list[int]:
        # A "[SEP]" in the text is text.
        encode = self._tokenizer.encode
        return encode(text, add_special_tokens=False, encode_special_tokens=True).ids

    def _pooled(self, tokens: list[int]) -> Any:
        ids = np.array([[*self._before, *tokens, *self._after]], dtype=np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {name: value for name, value in known.items() if name in self._inputs}
        [[output]] = self._session.run([self._output], feed)
        if output.ndim == 1:  # The graph has pooled already.
            return output
        return output[0] if self._first_token_only else output.mean(axis=0)


def _session(graph: Path) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Its idle threads would otherwise spin, on cores that the application needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _window(folder: Path) -> int:
    limits = [
        read_json(folder / SENTENCE_SETTINGS).get("max_seq_length"),
        read_json(folder / "tokenizer_config.json").get("model_max_length"),
        read_json(folder / "config.json").get("max_position_embeddings"),
    ]
    return int(min([_MAX_WINDOW, *filter(None, limits)]))


def _pools_by_first_token(model: str, folder: Path) -> bool:
    settings = read_json(folder / POOLING).items()
    modes = [name for name, on in settings if name.startswith("pooling_mode_") and on]
    if modes not in ([], ["pooling_mode_mean_tokens"], ["pooling_mode_cls_token"]):
        raise ConfigError(
            f"{model} asks for {', '.join(modes)}. Choose one that pools by mean or first token."
        )
    return modes == ["pooling_mode_cls_token"]
