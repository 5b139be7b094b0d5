"""Finds the strings and numbers in JSON, without parsing all of it."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from thena_redact._spans import decode, encode
from thena_redact._triggers import compile_bytes

_CONTENT = r'(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*'
_STRING = f'"{_CONTENT}"'
_GAP = r"[ \t\r\n]*"
_PUNCTUATION = r"[\[\]{},: \t\r\n]"
_SCALAR = rf"(?:{_STRING}|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null|NaN|-?Infinity)"
# Brackets need not balance, so JSON lines and JSON that is cut off count too.
_JSON = compile_bytes(
    rf'{_GAP}(?:{_STRING}{_GAP}|[\[{{](?:{_SCALAR}?{_PUNCTUATION})*(?:{_SCALAR}|"{_CONTENT})?)'
)
_TOKEN_START = re.compile(rb'"|\d|-(?!I)')
_IN_A_NUMBER = b"0123456789.eE+-"
_NUMBER = re.compile(rb"[%s]++" % _IN_A_NUMBER)
_ESCAPED = re.compile(rb'\\[\\"]')
_COLON = re.compile(rb"\s*+:")


def is_json(data: bytes) -> bool:
    return _JSON.fullmatch(data) is not None


class Token(NamedTuple):
    """A string with its quotes, or a number."""

    start: int
    end: int
    is_key: bool = False
    is_cut_off: bool = False


class Tokens:
    """Walks forward through JSON: positions have to be asked for in order."""

    def __init__(self, data: bytes) -> None:
        # With escaped quotes blanked, each quote that is left opens or closes a string.
        self._data = _ESCAPED.sub(b"__", data)
        self.rewind()

    def rewind(self) -> None:
        self._outside = 0  # A position that is known to be in no string.
        self._last = Token(0, 0)

    def string_at(self, position: int) -> Token | None:
        if position < self._last.end:
            return self._last
        if self._data.count(b'"', self._outside, position) % 2:
            return self._take(self._data.rfind(b'"', 0, position))
        self._outside = position
        return self._take(position) if self._data.startswith(b'"', position) else None

    def within(self, start: int, end: int) -> Iterator[Token]:
        """The strings and numbers that reach into this stretch."""
        if token := self.string_at(start):
            yield token
            start = token.end
        elif self._data[start] in _IN_A_NUMBER:
            while self._data[start - 1] in _IN_A_NUMBER:
                start -= 1
        while found := _TOKEN_START.search(self._data, start, end):
            token = self._take(found.start())
            yield token
            start = token.end

    def _take(self, start: int) -> Token:
        if number := _NUMBER.match(self._data, start):
            self._last = Token(start, number.end())
        elif end := self._data.find(b'"', start + 1) + 1:
            self._last = Token(start, end, is_key=_COLON.match(self._data, end) is not None)
        else:
            self._last = Token(start, len(self._data), is_cut_off=True)
        self._outside = self._last.end
        return self._last


def unescape(content: bytes) -> bytes:
    return encode(json.loads(f'"{decode(content)}"')) if b"\\" in content else content


def escape(content: bytes, *, ascii_only: bool) -> bytes:
    return encode(json.dumps(decode(content), ensure_ascii=ascii_only)[1:-1])
