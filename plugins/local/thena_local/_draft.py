"""One reply in the making: stretches of free text and of JSON, within one token limit."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from thena_core import ProviderError, Sampling
from thena_local._calls import is_whole_json
from thena_local._engine import Engine

DEFAULT_MAX_TOKENS = 2048

_LOOP_WINDOW = 600


class Draft:
    """`cut` says that a limit ended it."""

    def __init__(
        self, engine: Engine, prompt: str, sampling: Sampling, cancelled: threading.Event
    ) -> None:
        self._engine, self._sampling, self._cancelled = engine, sampling, cancelled
        self._prompt = prompt
        self._context = min(engine.context_size, sampling.context_size or engine.context_size)
        self._cap = DEFAULT_MAX_TOKENS if sampling.max_tokens is None else sampling.max_tokens
        self.input_tokens = engine.count(prompt)
        self.output_tokens = 0
        self.cut = False
        if self.input_tokens >= self._context:
            raise ProviderError(
                f"The prompt has {self.input_tokens} tokens, and the context holds "
                f"{self._context}. Shorten the history or the tool results, or "
                + (
                    "raise context_size in Sampling."
                    if self._context < engine.context_size
                    else "choose a model with a longer context."
                )
            )

    def keep(self, text: str) -> None:
        """Make `text` a part of what the model continues."""
        self._prompt += text

    def text(self, say: Callable[[str], None], until: Callable[[str], bool]) -> str:
        stop = self._sampling.stop
        return self._continue({"stop_seqs": list(stop)} if stop else {}, say, until)

    def json(self, grammar: str, say: Callable[[str], None], *, begun: str = "") -> str:
        # The engine may go on past the end of the grammar, with padding.
        options = {"grammar": grammar, "grammar_type": "lark"}
        return self._continue(options, say, lambda text: is_whole_json(begun + text))

    def _continue(
        self, options: dict[str, Any], say: Callable[[str], None], until: Callable[[str], bool]
    ) -> str:
        sampling, text = self._sampling, ""
        room = min(self._cap - self.output_tokens, self._context - self._engine.count(self._prompt))
        if room <= 0:
            self.cut = True
            return ""

        def accept(delta: str) -> bool:
            nonlocal text
            text += delta
            say(delta)
            self.cut = sampling.max_tokens is None and _is_looping(text)
            return not (self.cut or until(text))

        options |= {
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "top_k": sampling.top_k,
            "repetition_penalty": sampling.repeat_penalty,
            **sampling.extra,
            "max_tokens": room,
        }
        done = self._engine.complete(self._prompt, options, accept, self._cancelled)
        self.output_tokens += done.tokens
        self.cut |= done.cut
        return done.text


def _is_looping(text: str) -> bool:
    """Whether the text ends in one passage, written at least four times over."""
    tail = text[-_LOOP_WINDOW:]
    return len(tail) == _LOOP_WINDOW and any(
        tail.startswith(tail[period:]) for period in range(1, _LOOP_WINDOW // 4 + 1)
    )
