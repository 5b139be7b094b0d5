"""Reads the value of a field, whether quoted, bracketed or bare, and judges it."""

import re
from typing import NamedTuple

from thena_redact import _looks
from thena_redact._code import is_code
from thena_redact._literals import OPENING, end_of_brackets, read_block, read_string
from thena_redact._names import Role
from thena_redact._spans import MARKER, Span, nothing_until


class Field(NamedTuple):
    before: bytes  # The line up to the name.
    name: bytes
    joint: bytes
    role: Role
    quote: bytes = b""  # The name's.


_REACH = 200  # How much of a line is looked at to judge a value.

_WRAPPER = re.compile(rb"(?:Secret(?:Str|Bytes)?|Some|String::from|\[\]byte)\((?=b?\\*+[\"'])")
_SCHEME = re.compile(
    rb"(?i:bearer|basic|digest|token|negotiate|ntlm|oauth|api-?key|key|bot|ssws|aws4-hmac-sha256)"
    rb"(?: ++|%20|\Z)"
)
_AFTER_A_STRING = re.compile(rb"[\s,;:)\]}`]|\.\w+\(|\Z")
_LITERALS = re.compile(
    rb"[\[({](?![\])}])(?:[\s,\[\](){}]|\\++[nrt]|null|true|false|None)*+"
    rb"(?:b?\\*+[\"']|-?\d++[\s,.\]])"
)
_SCHEMA = re.compile(
    rb"""\{\s*+\\*+["'](?:(?:description|title|anyOf|oneOf|allOf|enum|\$ref|(?:min|max)Length)\\*+["']"""
    rb"""|type\\*+["']:\s*+(?:\[|\\*+["'](?:string|integer|number|boolean|array|object)\\*+["']))"""
)
_NUMBER = re.compile(rb"-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?(?=[\s,}\]\\]|\Z)")
_BLOCK = re.compile(rb"([|>][+-]?\d?)?[ \t]*+(?=\r?\n)")
_LINE_START = re.compile(rb"[\s>*<+#-]*+(?:\d++[:\t]\s*+)?(?:export |set |ENV )?")
_LINE = re.compile(rb"[^\r\n]*+")
_ELEMENT = re.compile(rb"\s*+(?:<!\[CDATA\[([^<]*?)\]\]>\s*+|([^<]*+))<\\*/")

_KEY = re.compile(rb"(?:[\w+/=.~%:|-]|\\++/)++")
_ENCODED = re.compile(rb"(?:[\w.~+*!-]|%(?!26|22|0[AaDd]))*+")
_IN_QUERY = re.compile(rb"""(?:\[REDACTED\]|[^\s&"'`<>\\)\]]|[)\]'](?=\w)|\\++/)*+""")
_IN_CONNECTION_STRING = re.compile(rb"""\{[^{}\n"]*+\}|(?:[^\r\n;"'\\]|'(?=\w)|\\++(?![nr"']))*+""")
_NEXT_FIELD = rb"[\w.-]{1,40}+[=:]"
_ON_ITS_LINE = re.compile(rb"(?:[^\s,;&]|[,;&](?!\s|\Z|%s))*+" % _NEXT_FIELD)
_AMONG_OTHERS = re.compile(
    rb"""(?: \[REDACTED\] | [^\s,;&"'`\\)\]}<] | [,;&](?![\s"'\\]|\Z|%s) | ["'`](?=\w)
           | \\++(?![nrt"'\s]) | [)\]}](?=[^\s,;.)\]}"'`\\]) | <(?!/) )*+"""
    % _NEXT_FIELD,
    re.VERBOSE,
)
_MORE_WORDS = re.compile(
    rb"""(?:,?\ ++(?![#('-])(?:[^\s,;=:"'\\/|&<>})\]]|'(?=\w))++(?![=:/]))*+"""
)
_AFTER_A_SCHEME = re.compile(rb""" [^\s"'`\\]{8,}+""")
_REST_OF_HEADER = re.compile(rb"""(?:=\\*+"[^"\\\s,;]++\\*+"|[^\r\n"'`\\])*+""")


def line_before(data: bytes, position: int) -> bytes:
    return data[max(0, position - _REACH) : position].rpartition(b"\n")[2]


def read_value(data: bytes, start: int, field: Field) -> Span | None:
    if data.startswith(MARKER, start) and not field.role.is_certain:
        return None
    if wrapper := _WRAPPER.match(data, start):
        start = wrapper.end()
    if opening := OPENING.match(data, start):
        return _read_quoted(data, opening, field)
    if not field.role.is_certain:
        return _read_key(data, start, field.role)
    if _LITERALS.match(data, start):
        if _SCHEMA.match(data, start):  # A tool's parameter, which only describes a secret.
            return None
        return Span(start, end_of_brackets(data, start), field.quote)
    if field.quote and (number := _NUMBER.match(data, start)):
        return Span(start, number.end(), field.quote)
    if field.joint.strip() == b":" and (block := _BLOCK.match(data, start)):
        indent = len(field.before)
        return read_block(data, block.end(), indent, of_items=not block[1])
    return _read_bare(data, start, field)


def read_argument(data: bytes, start: int, role: Role = Role.PASSWORD) -> Span | None:
    """One argument of a command."""
    return read_value(data, start, Field(b"command ", b"argument", b"=", role))


def read_element(data: bytes, start: int, role: Role) -> Span | None:
    """The text of an XML element. With no closing tag, `<password>` is a placeholder."""
    element = _ELEMENT.match(data, start)
    if not element:
        return None
    start = element.start(element.lastindex or 0)
    value = element[element.lastindex or 0].rstrip()
    return Span(start, start + len(value)) if _is_secret(value, role) else None


def _is_secret(value: bytes, role: Role) -> bool:
    if _looks.is_placeholder(value):
        return False
    if role is Role.TOKEN:
        return len(value) > 3 or _has_letters(value)  # A parser's tokens are such as "(".
    return role.is_certain or (_KEY.fullmatch(value) is not None and _is_key(value, role))


def _is_key(value: bytes, role: Role) -> bool:
    if len(value) < 16 or b"://" in value or not _looks.is_random(value):
        return False
    parts = re.split(rb"[/.]", value[:_REACH])
    if len(parts) > 1 and not any(map(_looks.is_random, parts)):
        return False  # A path, or an attribute of an object.
    return role is Role.LIKELY or not _looks.is_hash(value)


def _read_key(data: bytes, start: int, role: Role) -> Span | None:
    if data.startswith(b"[", start) and (first := OPENING.match(data, start + 1)):
        content = read_string(data, first)[0]
        is_secret = _is_secret(data[content.start : content.end], role)
        return Span(content.start, content.end) if is_secret else None
    key = _KEY.match(data, start, start + _REACH)
    if not key or data.startswith((b"(", b"["), key.end()) or not _is_key(key[0], role):
        return None
    return Span(start, start + len(_matched(_KEY, data, start).rstrip(b".:")))


def _read_quoted(data: bytes, opening: re.Match[bytes], field: Field) -> Span | None:
    is_inside_one = (field.before + field.joint).count(opening[2]) % 2 == 1
    if is_inside_one and not field.quote and _AFTER_A_STRING.match(data, opening.end()):
        return None  # The quote closes a string, as in `input("Password: ")`.
    start, end, _ = read_string(data, opening)[0]
    if not field.role.is_certain and data.find(b" ", start, end) >= 0:
        return None
    if field.role is not Role.PASSWORD and (scheme := _SCHEME.match(data, start, end)):
        start = scheme.end() if field.role is Role.HEADER or scheme.end() < end else start
    return Span(start, end) if _is_secret(data[start:end], field.role) else None


def _read_bare(data: bytes, start: int, field: Field) -> Span | None:
    scheme = _SCHEME.match(data, start) if field.role is not Role.PASSWORD else None
    start = scheme.end() if scheme else start
    rest = _matched(_LINE, data[start : start + _REACH], 0).rstrip()
    if not rest or rest.startswith((b"-----", b"# ")) or _looks.placeholder_at(data, start):
        return None
    if field.joint.startswith(b"%"):
        return Span(start, start + len(_matched(_ENCODED, data, start)))
    if field.joint == b"=" and field.before.endswith((b"?", b"&", b"&amp;")):
        return Span(start, start + len(_matched(_IN_QUERY, data, start)))
    if not scheme and is_code(field.before, field.name, field.joint, rest, field.role):
        return None
    if field.joint == b"=" and field.before.endswith(b";"):
        return Span(start, start + len(_matched(_IN_CONNECTION_STRING, data, start).rstrip()))
    return None if _describes(rest, field) else _bare_extent(data, start, field)


def _describes(rest: bytes, field: Field) -> bool:
    """As a docstring does, in `password: The password to log in with.`"""
    if field.joint == b"=" or not _looks.is_prose(rest):
        return False
    is_setting = field.role is Role.PASSWORD and not field.before.strip()
    return not (is_setting and _looks.could_be_a_passphrase(rest))


def _bare_extent(data: bytes, start: int, field: Field) -> Span:
    starts_line = not field.quote and _LINE_START.fullmatch(field.before) is not None
    word = _matched(_ON_ITS_LINE if starts_line else _AMONG_OTHERS, data, start)
    end = start + len(word)
    if len(word) < 4 and not _has_letters(word):
        return nothing_until(end)
    if field.role is Role.HEADER and b"=" in word.rstrip(b"="):  # Cookies, or Digest's parts.
        return Span(start, start + len(_matched(_REST_OF_HEADER, data, start).rstrip()))
    is_alone = starts_line or field.before.endswith(b"\\n") or b":" in field.joint
    if field.role is Role.HEADER and _looks.is_plain_word(word):  # An unknown scheme.
        end += len(_matched(_AFTER_A_SCHEME, data, end))
    if field.role is Role.PASSWORD and is_alone and word != MARKER:
        end += len(_matched(_MORE_WORDS, data, end))
    return Span(start, end)


def _has_letters(value: bytes) -> bool:
    return not value.isascii() or any(chr(byte).isalnum() for byte in value)


def _matched(pattern: re.Pattern[bytes], data: bytes, start: int) -> bytes:
    found = pattern.match(data, start)
    return found[0] if found else b""
