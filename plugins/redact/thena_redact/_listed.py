"""The application's own values and patterns."""

import html
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

import re2  # type: ignore[import-untyped]

from thena_core import ConfigError
from thena_redact._spans import MARKER, Span, encode, positions


class Found(NamedTuple):
    start: int  # Of the whole match, of which `span` is the secret part.
    span: Span


class Listed:
    def __init__(self, values: Sequence[str], patterns: Sequence[str]) -> None:
        # Searched for as they are: RE2 would keep them in its cache for the whole process.
        self._forms = {encode(form) for value in values for form in _forms(value)}
        self._patterns = [_compile(index, pattern) for index, pattern in enumerate(patterns)]

    def find(self, data: bytes) -> list[Found]:
        found = [
            Found(start, Span(start, start + len(form)))
            for form in self._forms
            if form in data
            for start in positions(data, form)
        ]
        for pattern, group in self._patterns:
            found += (
                Found(match.start(), _whole_characters(data, *match.span(group)))
                for match in pattern.finditer(data)
                if match.end(group) > match.start(group)
            )
        return [_around_markers(data, each) for each in found]

    def hiding_places(self, data: bytes) -> list[int]:
        """Where JSON could keep a match from view: in escapes, or from `^` and `$` in quotes."""
        if not (self._forms or self._patterns) or data.lstrip()[:1] not in (b"{", b"[", b'"'):
            return []
        return list(positions(data, b'"' if self._patterns else b"\\"))


def _forms(value: str) -> set[str]:
    raw = encode(value)
    once = {value, *_escaped(value)}
    return {
        *once,
        *(twice for form in once for twice in _escaped(form)),
        *(quote(raw), quote(raw, safe=""), quote_plus(raw), quote(raw, safe="!'()*")),
        *(html.escape(value), html.escape(value, quote=False), repr(raw)[2:-1]),
    }


def _escaped(value: str) -> Iterator[str]:
    yield json.dumps(value)[1:-1]
    yield json.dumps(value, ensure_ascii=False)[1:-1]
    yield repr(value)[1:-1]
    yield repr(value + '"')[1:-2]  # As part of a longer string, in which `'` has to be escaped.


def _whole_characters(data: bytes, start: int, end: int) -> Span:
    while data[start] & 0xC0 == 0x80:
        start -= 1
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return Span(start, end)


def _around_markers(data: bytes, found: Found) -> Found:
    """A match in a marker takes in all of it, so that the marker is replaced by itself."""
    start, end, _ = found.span
    reach = len(MARKER) - 1
    if (first := data.find(MARKER, max(0, start - reach), start + reach + 1)) >= 0:
        start = first
    if (last := data.find(MARKER, max(0, end - reach - 1), end + reach)) >= 0:
        end = last + len(MARKER)
    return Found(found.start, Span(start, end))


def _compile(index: int, pattern: str) -> tuple[Any, int]:
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(encode(pattern), options)
    except re2.error as error:
        # What follows the colon quotes the pattern, which may hold a secret.
        reason = bytes(error.args[0]).partition(b":")[0].decode()
    else:
        if compiled.search(b""):
            raise ConfigError(f"patterns[{index}] matches an empty text. Use + in place of *.")
        return compiled, compiled.groupindex.get(b"secret", 0)
    raise ConfigError(
        f"RE2 refuses patterns[{index}]: {reason}. It has no lookaround and no backreferences; "
        "to mask only a part of a match, put that part in a group (?P<secret>...)."
    )
