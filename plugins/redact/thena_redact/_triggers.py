"""The one pass over all the text: RE2 finds the few places that are worth a closer look.

RE2 is linear for one search. For all searches together to be linear too, no trigger may repeat
without bound over text in which other triggers can be found.
"""

import functools
import math
import re
from typing import Any, NamedTuple

import re2  # type: ignore[import-untyped]

from thena_redact import _vendors

KEY_KINDS = "api|access|secret|private|master|signing|encryption|license|account|auth|app|shared"
SAME_SECRET = "value|confirm|confirmation|old|new|prod|production|dev|staging|test|base|base64|b64"
# An escape or a terminal's colour ends in a letter, yet a word starts after it.
ESCAPED_GAP = r"\\[nrtbf]|\\u[0-9a-fA-F]{4}|\\x[0-9a-f]{2}|%[0-9A-F]{2}|[\[;]\d{1,2}m"

_QUOTE = r"""\\*["'`]"""
_SPACE = r"(?:[ \t]|\\+t)"
_BREAK = r"(?:\s|\\+[nrt])"
_WORD = re.compile(rb"\w+")
_WORD_START = rf"(?:\b|{ESCAPED_GAP})"
_NAME = (
    r"(?:pass(?:word|wd|phrase|code)s?|pass|pwd|secrets?|token|credentials?|authorization|cookies?"
    rf"|(?:{KEY_KINDS})[ _.-]?keys?|(?:api|access|auth|refresh)[_-]?tokens)"
    rf"(?:[_-]?(?:{SAME_SECRET}|\d\d?))?"
)
_JOINTS = (
    rf"(?:{_QUOTE}\]?{_BREAK}*|\*\*|{_SPACE}*)(?:[:=]|%3[ad])|%22%3a",
    rf"""(?: [\w:]+={_QUOTE}[^"'<>\s]{{0,120}}{_QUOTE})*>|{_QUOTE}>|</(?:key|name)>""",
    rf"(?:{_QUOTE})?,?{_BREAK}+(?:{_QUOTE})?value(?:{_QUOTE})?[:=]|{_QUOTE},{_QUOTE}value",
    rf"(?: is |[ (]|{_QUOTE}, ?b?){_QUOTE}| is \S{{0,12}}\d",
)
# These words are everywhere in code, so they count only before a long value.
_VAGUE_FIELD = (
    r"(?:(?:(?:api )?key|token|secret|passw(?:or)?d)s?(?:(?:[_\d]|(?-i:[A-Z]))\w*)?(?:-\w+)?"
    r"|auth|creds?|sig|signature|session(?:_?id)?|sid|pat|bearer|api)"
    rf"(?:{_QUOTE})?\]?(?:{_SPACE}*(?:[:=,>(]|=>|[:=]=| is){_BREAK}*|{_SPACE}+)\[?(?:b?{_QUOTE})?"
    r"(?:[\w+/=.~%:-]{16})"
)
_NETRC_LOGIN = rf"login{_BREAK}+\w\S{{0,40}}{_BREAK}+password "
_AUTH_PAIR = rf"(?:auth(?:{_QUOTE})? ?[=:] ?[(\[]|BasicAuth\(){_QUOTE}[\w@.+-]*{_QUOTE}, ?{_QUOTE}"
_NEXT_ARGUMENT = rf"(?:{_SPACE}+|{_QUOTE},{_BREAK}*{_QUOTE})"

_KINDS = {
    "pem": r"-----? ?(?:BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-----?|Private-Lines: \d",
    "distinct_key": _vendors.DISTINCT,
    "shaped_key": rf"(?:{_WORD_START}|_)(?:{_vendors.SHAPED})",
    "common_key": rf"{_WORD_START}(?:{_vendors.COMMON})",
    "unknown_key": _vendors.UNKNOWN,
    "infix_key": _vendors.INFIX,
    "jwt": rf"(?:{_WORD_START}|_)eyJ[\w-]{{7}}",
    "webhook": _vendors.WEBHOOK,
    "scheme": rf"(?i:bearer)(?:{_SPACE}+|%20)[\w+/=.~-]{{4}}|(?i:basic) \w[a-z]{{0,6}}[A-Z0-9+/=]",
    "url": r""":\\*/\\*/(?:[^\s/:"'<>\[]*:|[\w-]{20,}@)|:oracle:\w+:\w+/|@(?:tcp|unix)\(""",
    "flag": rf"(?i:(?:--[\w-]{{0,24}}|\B-){_NAME}{_NEXT_ARGUMENT})",
    "option": r"""[ \t"']-(?:[pu][^\n]|(?:[aU]|-user|-proxy-user)[ ="'\\])""",
    "phrase": rf"(?i:identified (?:with \w+ )?by {_QUOTE})|{_NETRC_LOGIN}|{_AUTH_PAIR}",
    "field": rf"(?i:{_NAME}(?:{'|'.join(_JOINTS)})|{_VAGUE_FIELD})",
    # Some encoders of JSON write "=" and "<" like this, which hides the other triggers.
    "escape": r"\\u00[2-7][0-9a-fA-F]",
}


class Trigger(NamedTuple):
    kind: str
    start: int
    end: int


def compile_bytes(pattern: str) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # Single bytes get through any text.
    options.log_errors = False
    options.max_mem = 64 << 20  # Only a ceiling, for the cache of states that keeps RE2 fast.
    return re2.compile(pattern.encode(), options)


search = compile_bytes("|".join(f"(?:{pattern})" for pattern in _KINDS.values())).search


@functools.cache
def _one_group_a_kind() -> Any:
    """Kept apart from `search`, since groups slow down every call."""
    return compile_bytes("|".join(f"({pattern})" for pattern in _KINDS.values()))


def find_triggers(data: bytes, position: int, until: int, most: float = math.inf) -> list[Trigger]:
    """In order. They may overlap, since a field's value can be a trigger too."""
    triggers: list[Trigger] = []
    kinds = ("", *_KINDS)
    while len(triggers) < most and (found := search(data, position, until)):
        start, end = found.span()
        kind = kinds[_one_group_a_kind().fullmatch(data, start, end).lastindex]
        triggers.append(Trigger(kind, start, end))
        name = _WORD.match(data, start) if kind == "field" else None
        position = name.end() if name else start + 1
    return triggers
