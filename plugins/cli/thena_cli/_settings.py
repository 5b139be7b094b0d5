"""`--set`, `--set-env` and `--answer`: from text on a command line to typed values."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import attrs
from click import UsageError

from thena_core import ConfigError, Thena

_PLAINLY_A_NAME = re.compile(r"[A-Z_]+[A-Z_0-9]{0,15}")


class Setting(NamedTuple):
    path: tuple[str, ...]
    value: object
    text: str | None = None
    """What was written, where that could mean text as well: `2024` may name a folder."""


def read_value(text: str) -> object:
    """JSON where nothing is lost by that, and otherwise the text: `007` and `1.10` stay text."""
    bare = text.removeprefix("\ufeff").strip()  # As `$(cat FILE)` leaves a file from Windows.
    try:
        value = json.loads(bare.lower() if bare.lower() in ("true", "false") else bare)
    except (ValueError, RecursionError):
        return text
    is_number = type(value) in (int, float)
    return text if is_number and (str(value) != bare or bare[-1].isalpha()) else value


def read_answers(written: Iterable[str]) -> dict[str, object]:
    pairs = [_split(each, "--answer", "ID=VALUE") for each in written]
    return {question: read_value(text) for question, text in pairs}


def read_setting(written: str) -> Setting:
    key, text = _split(written, "--set", "PLUGIN.KEY=VALUE")
    path, value = tuple(key.split(".")), read_value(text)
    return Setting(path, value, text if len(path) > 1 and isinstance(value, int | float) else None)


def read_variable(written: str) -> Setting:
    key, variable = _split(written, "--set-env", "PLUGIN.KEY=VARIABLE")
    if value := os.environ.get(variable, "").strip():
        return Setting(tuple(key.split(".")), value)
    if variable in os.environ or _PLAINLY_A_NAME.fullmatch(variable):
        raise UsageError(f"--set-env {key}: the variable {variable} is not set, or is empty.")
    # It is not repeated: after `KEY=$VARIABLE` it is the secret itself.
    raise UsageError(f"--set-env {key}: that variable is not set. Give its name, with no $.")


def _split(written: str, flag: str, form: str) -> tuple[str, str]:
    key, equals, text = written.partition("=")
    if not (key and equals):
        raise UsageError(f"{flag} takes {form}.")
    return key, text


def find_plugin(app: Thena[Any], name: str) -> Any:
    try:
        return app.plugin(name)
    except ConfigError:
        return None


def apply(app: Thena[Any], settings: list[Setting]) -> Thena[Any]:
    """Only a plugin knows whether `20` is a number to it, so it is offered that first."""
    with suppress(ConfigError):
        return _with(app, settings)
    chosen = [each if each.text is None else Setting(each.path, each.text) for each in settings]
    changed = _with(app, chosen)
    for index, typed in enumerate(settings):
        if typed.text is not None:
            attempt = [*chosen[:index], typed, *chosen[index + 1 :]]
            with suppress(ConfigError):
                changed, chosen = _with(app, attempt), attempt
    return changed


def _with(app: Thena[Any], settings: list[Setting]) -> Thena[Any]:
    options: dict[str, Any] = {}
    for (name, *keys), value, _ in settings:
        if keys:
            given = options[name] if isinstance(options.get(name), dict) else {}
            # The kernel merges the top keys. Below them, one key must not drop its neighbours.
            current = given.get(keys[0], getattr(find_plugin(app, name), keys[0], None))
            options[name] = given | {keys[0]: _put(current, keys[1:], value)}
        elif not (value is True and options.get(name)):
            options[name] = value
    return app.with_options(**options) if options else app


def _put(current: Any, keys: list[str], value: object) -> object:
    if not keys:
        return value
    if attrs.has(type(current)):
        fields = attrs.fields(type(current))
        current = {each.alias: getattr(current, each.name) for each in fields if each.init}
    held = dict(current) if isinstance(current, Mapping) else {}
    return held | {keys[0]: _put(held.get(keys[0]), keys[1:], value)}
