"""A model's chat template and its special tokens.

The engine could apply the template, but its Python binding drops the tool calls of a history.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from thena_core import ConfigError, ProviderError
from thena_local._files import read_json
from thena_local._gguf import read_metadata

_GGUF_CONTROL, _GGUF_ADDED = 3, 4
_ZERO_WIDTH_SPACE = "\u200b"
_TAG = re.compile(r"<.+>|\[.+\]")
_MEANINGFUL = {"<think>", "</think>", "<tool_call>", "</tool_call>"}


class Template:
    def __init__(
        self, model: str, source: str | None, added: Mapping[str, bool], variables: dict[str, str]
    ) -> None:
        """`added` has the tokens that were added to the vocabulary, and whether each is special."""
        if not source:
            raise ConfigError(
                f"{model} has no chat template, so it is not a chat model. "
                'Choose one that is tuned to chat: their names often end in "Instruct".'
            )
        self._model, self._variables = model, variables
        try:
            # It only marks the text that training learns from.
            source = re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", source)
            self._template = _environment().from_string(source)
        except TemplateError as error:
            raise ConfigError(
                f"The chat template of {model} cannot be read ({error}). Choose another model."
            ) from None
        special = {token for token, is_special in added.items() if is_special and len(token) > 1}
        markup = special | {token for token in added if _TAG.fullmatch(token) and token in source}
        self._markup = _any_of(markup)
        self._defused = _any_of(map(_split, markup))
        self._unspoken = _any_of(special - _MEANINGFUL)
        self.turn_marks = sorted(token for token in special - _MEANINGFUL if token in source)

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        """The prompt. Special tokens in what is given stay text, so nobody can forge a turn."""
        given = _in_text({"messages": messages, **variables}, self._defuse)
        try:
            return self._template.render(self._variables | given, add_generation_prompt=True)
        except Exception as error:  # A template is a program, and can fail in any way.
            raise ProviderError(
                f"The chat template of {self._model} refuses this conversation: {error}"
            ) from error

    def spoken(self, text: str) -> str:
        """What the model wrote, without the special tokens that mean nothing to a reader."""
        return self._unspoken.sub("", text)

    def restored(self, text: str) -> str:
        """Undo `render`'s change where the model has copied it."""
        return self._defused.sub(lambda found: found[0].replace(_ZERO_WIDTH_SPACE, ""), text)

    def _defuse(self, text: str) -> str:
        return self._markup.sub(lambda found: _split(found[0]), text)


def read_template(model: str, path: Path) -> Template:
    return _from_folder(model, path) if path.is_dir() else _from_gguf(model, path)


def _from_folder(model: str, folder: Path) -> Template:
    config, file = read_json(folder / "tokenizer_config.json"), folder / "chat_template.jinja"
    try:
        source = file.read_text("utf-8-sig") if file.is_file() else config.get("chat_template")
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if isinstance(source, list):
        source = {each["name"]: each["template"] for each in source}.get("default")
    added = read_json(folder / "tokenizer.json").get("added_tokens", ())
    variables = {
        name: token["content"] if isinstance(token, dict) else token
        for name in ("bos_token", "eos_token", "unk_token", "pad_token")
        if (token := config.get(name))
    }
    return Template(model, source, {each["content"]: each["special"] for each in added}, variables)


def _from_gguf(model: str, file: Path) -> Template:
    header = read_metadata(file)
    tokens, kinds = (header.get(f"tokenizer.ggml.{key}", ()) for key in ("tokens", "token_type"))
    added = {
        token: kind == _GGUF_CONTROL
        for token, kind in zip(tokens, kinds, strict=False)
        if kind in (_GGUF_CONTROL, _GGUF_ADDED)
    }
    variables = {
        name: tokens[number]
        for name in ("bos_token", "eos_token")
        if (number := header.get(f"tokenizer.ggml.{name}_id")) in range(len(tokens))
    }
    return Template(model, header.get("tokenizer.chat_template"), added, variables)


def _environment() -> ImmutableSandboxedEnvironment:
    """What templates are written for: the settings and helpers of the transformers library."""

    def raise_exception(message: str) -> None:
        raise TemplateError(message)

    def tojson(value: object, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda layout: datetime.now().strftime(layout)
    return environment


def _split(token: str) -> str:
    return token[0] + _ZERO_WIDTH_SPACE + token[1:]


def _any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def _in_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_in_text(key, change): _in_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_in_text(item, change) for item in value]
    return value
