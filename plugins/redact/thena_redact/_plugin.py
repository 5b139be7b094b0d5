"""The plugin. It is on in every app, so RE2 and the readers load only when they are needed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from thena_core import ConfigError, hookimpl
from thena_redact._spans import decode, encode

if TYPE_CHECKING:
    from thena_redact._masking import Masker


def redact_secrets(text: str) -> str:
    """`text` with each secret replaced by `[REDACTED]`. Valid JSON stays valid."""
    data = encode(text)
    return _mask(_default_masker().mask, text, data) if _search()(data) else text


@functools.cache
def _search() -> Any:
    from thena_redact._triggers import search

    return search


@functools.cache
def _default_masker() -> Masker:
    from thena_redact._masking import Masker

    return Masker()


def _mask(mask: Callable[[bytes], bytes], text: str, data: bytes) -> str:
    shown = mask(data)
    return text if shown is data else decode(shown)


def _texts(name: str, given: object) -> tuple[str, ...]:
    """Errors name a place and a type, and never what was given."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise ConfigError(f"{name} takes a list of strings, not a single {type(given).__name__}.")
    texts = tuple(given)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise ConfigError(f"{name}[{index}] has to be a str, not {type(text).__name__}.")
        if not text.strip():
            raise ConfigError(f"{name}[{index}] is empty. Leave out a secret that is not set.")
    return texts


def _values(given: Iterable[str]) -> tuple[str, ...]:
    return _texts("values", given)


def _patterns(given: Iterable[str]) -> tuple[str, ...]:
    return _texts("patterns", given)


@attrs.frozen(eq=False, kw_only=True)
class Redact:
    """Masks the well-known secrets, and also `values` and the matches of RE2 `patterns`.

    `function` takes the place of the built-in rules, and gets the text with those two masked.
    """

    values: tuple[str, ...] = attrs.field(default=(), converter=_values, repr=False)
    patterns: tuple[str, ...] = attrs.field(default=(), converter=_patterns, repr=False)
    function: Callable[[str], str | None] | None = attrs.field(default=None, repr=False)
    _masker: Masker | None = attrs.field(init=False, repr=False)

    @_masker.default
    def _masker_of_listed(self) -> Masker | None:
        if not (self.values or self.patterns):
            return None
        from thena_redact._listed import Listed
        from thena_redact._masking import Masker

        return Masker(Listed(self.values, self.patterns), built_in=self.function is None)

    @function.validator
    def _check_function(self, _: object, function: object) -> None:
        if function is not None and not callable(function):
            raise ConfigError(
                f"Expected a function from text to text, not a {type(function).__name__}. "
                'To mask given strings, write redact={"values": [...]}.'
            )
        if inspect.iscoroutinefunction(function):
            raise ConfigError("The function that masks text has to be a plain def, not async.")

    @classmethod
    def from_option(cls, function: Callable[[str], str | None]) -> Redact:
        """What `redact=function` means."""
        return cls(function=function)

    def with_option(self, settings: dict[str, Any]) -> Redact:
        """A run's lists add to the app's, so that naming one secret cannot unmask another."""
        added = Redact(**settings)
        return Redact(
            values=self.values + added.values,
            patterns=self.patterns + added.patterns,
            function=settings.get("function", self.function),
        )

    @hookimpl
    def thena_redact(self, text: str) -> str:
        data = encode(text)
        if self._masker:
            text = _mask(self._masker.mask_in_a_run, text, data)
        elif self.function is None and _search()(data):
            text = _mask(_default_masker().mask_in_a_run, text, data)
        if self.function is None:
            return text
        shown = self.function(text)
        return text if shown is None else shown
