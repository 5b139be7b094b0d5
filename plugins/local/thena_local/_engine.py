"""mistral.rs, used as a plain continuer of text. Every call here blocks."""

from __future__ import annotations

import json
import os
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from thena_core import ConfigError, ProviderError, ThenaError

_CACHED_PROMPTS = 4
_TOKENS_A_PIECE = 128
_LAST_TOKENS = 16
# Only with a tool declared does the engine pass on tokens such as <think> and <tool_call>.
_UNUSED_TOOL = json.dumps({"type": "function", "function": {"name": "unused"}})


class Completion(NamedTuple):
    text: str
    tokens: int
    cut: bool


class Engine:
    def __init__(
        self, model: str, path: Path, *, quantize: str | None, turn_marks: Sequence[str]
    ) -> None:
        self._model = model
        self._cached: deque[str] = deque(maxlen=_CACHED_PROMPTS)
        with _failures(self._cannot_load), _log_off(), tempfile.TemporaryDirectory() as folder:
            import mistralrs

            # The prompt arrives ready. The engine looks in the template for what ends a turn.
            template = Path(folder, "as_given.jinja")
            source = f"{{# {' '.join(turn_marks)} #}}{{{{ messages[0].content }}}}"
            template.write_text(source, encoding="utf-8")
            self._library: Any = mistralrs
            kinds = self._library.Which
            self._runner = self._library.Runner(
                kinds.Plain(str(path))
                if path.is_dir()
                else kinds.GGUF(str(path.parent), path.name),
                jinja_explicit=str(template),
                in_situ_quant=quantize,
                prefix_cache_n=_CACHED_PROMPTS,
                token_source="none",
            )
            self.context_size: int = self._runner.max_sequence_length()

    def close(self) -> None:
        """Free the weights, even if some traceback still refers to this object."""
        self._runner = None

    def count(self, text: str) -> int:
        with _failures(self._cannot_write):
            return len(self._runner.tokenize_text(text, False, None)) if text else 0

    def complete(
        self,
        prompt: str,
        options: dict[str, Any],
        accept: Callable[[str], bool],
        cancelled: threading.Event,
    ) -> Completion:
        """Continue `prompt`, for as long as `accept(delta)` is true."""
        with _failures(self._cannot_write):
            self._read_ahead(prompt, cancelled)
            text, chunks, stream = "", 0, self._send(prompt, options, cancelled)
            try:
                for chunk in stream:
                    if cancelled.is_set():
                        raise CancelledError
                    choice = chunk.choices[0]
                    delta = choice.delta.content or ""
                    text, chunks = text + delta, chunks + 1
                    wanted = accept(delta)
                    if choice.finish_reason:
                        self._cached.append(prompt + text)
                        cut = wanted and choice.finish_reason == "length"
                        return Completion(text, chunk.usage.completion_tokens, cut)
                    if not wanted:
                        break
            finally:
                del stream  # Dropping it is what stops the engine.
            return Completion(text, chunks, cut=False)

    def _read_ahead(self, prompt: str, cancelled: threading.Event) -> None:
        """The engine cannot be stopped while it reads, so its cache is filled piece by piece."""
        token = len(prompt) / max(self.count(prompt), 1)
        piece, margin = int(_TOKENS_A_PIECE * token), int(_LAST_TOKENS * token)
        known = max((_shared_length(prompt, old) for old in self._cached), default=0)
        last = len(prompt) - margin
        if last - known <= margin:
            return
        for number, end in enumerate([*range(known + piece, last, piece), last]):
            *_, chunk = self._send(prompt[:end], {"max_tokens": 1}, cancelled)
            self._cached.append(prompt[:end])
            details = chunk.usage.prompt_tokens_details
            if number and not (details and details.cached_tokens):
                return  # This architecture has no such cache, so each piece would start over.

    def _send(self, prompt: str, options: dict[str, Any], cancelled: threading.Event) -> Any:
        if cancelled.is_set():
            raise CancelledError
        try:
            request = self._library.ChatCompletionRequest(
                messages=prompt,
                model="default",
                stream=True,
                tool_schemas=[_UNUSED_TOOL],
                tool_choice=self._library.ToolChoice.NoTools,
                **options,
            )
        except (TypeError, OverflowError) as error:
            raise ConfigError(
                f"The engine does not take these sampling settings: {error}. Correct Sampling."
            ) from None
        return self._runner.send_chat_completion_request(request)

    def _cannot_load(self, cause: str) -> ThenaError:
        return ConfigError(
            f"The engine cannot load {self._model}: {cause}. It needs whole files, a text "
            "architecture that mistral.rs supports (such as Llama, Qwen, Mistral or Phi), and "
            'enough memory. Choose another model, or a quantize such as "Q4K".'
        )

    def _cannot_write(self, cause: str) -> ThenaError:
        if cause.startswith("Invalid grammar"):
            return SchemaRefusedError(cause.removeprefix("Invalid grammar. "))
        return ProviderError(
            f"The engine failed while running {self._model}: {cause}. "
            "Check the Sampling settings and the free memory."
        )


class SchemaRefusedError(ConfigError):
    """The caller knows whose schema it was."""


def _shared_length(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


@contextmanager
def _failures(explain: Callable[[str], ThenaError]) -> Iterator[None]:
    try:
        yield
    except (ThenaError, CancelledError):
        raise
    except BaseException as error:  # A Rust panic is no `Exception`, and has no importable class.
        raise explain(str(error).strip().rstrip(".")) from error


@contextmanager
def _log_off() -> Iterator[None]:
    """The engine logs to stdout unless RUST_LOG says otherwise, which it reads once a process."""
    if "RUST_LOG" in os.environ:
        yield
        return
    os.putenv("RUST_LOG", "off")  # Unlike an assignment, this leaves `os.environ` alone.
    try:
        yield
    finally:
        os.unsetenv("RUST_LOG")
