"""Tells secrets from the other things that stand where a secret could."""

import re

from thena_redact._spans import MARKER

_PIECES = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_VOWELS = re.compile(rb"[aeiouAEIOU]")
_HASH = re.compile(
    rb"(?:\w+[:-])?(?:[0-9a-f]{16,}|[0-9A-F]{16,})|sha\d+[:-].*"
    rb"|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_PLACEHOLDER = re.compile(
    rb"""
      \$?\{\{ [^{}]*+ \}\} | \$\{ [^{}:]*+ (?::?\?[^{}]*+|:-)? \} | \$\( [^()]*+ \)
    | \$(?:[A-Z0-9]*+_[A-Z_0-9]*+|[A-Z]{2,}+)
    | \$[a-z_]*(?i:password|token|key|secret) | \$\d | %[A-Z_]++%
    | \#?\{ [A-Za-z_.\[\]'"]*+ (?:![rs])? \} | < [A-Za-z_ -]++ > | %(?:\(\w++\))?[srdv]
    | \*++ | \.\.\. | \s*+ | \[hidden\]
    """,
    re.VERBOSE,
)
_SMALL_WORDS = re.compile(
    rb"(?i)(?<![^ ])(?:the|an?|of|to|is|are|was|be|for|if|or|and|in|not|that|with|must|used|"
    rb"optional|required|str|string)(?![^ ,.])"
)
_DESCRIBES = re.compile(rb"password|secret|credential|optional|required|str")
_ENOUGH = 200  # To judge a value by.


def is_random(value: bytes) -> bool:
    """Whether it was drawn by a machine, and is not words and small numbers joined together."""
    pieces = _PIECES.findall(value[:_ENOUGH])
    size = sum(map(len, pieces))
    if size < 12:
        return False
    numbers = [piece for piece in pieces if piece.isdigit()]
    return (
        size < (3.2 if numbers else 2.8) * len(pieces)
        or len(numbers) > 2
        or len(_VOWELS.findall(value[:_ENOUGH])) < size / 8
        or any(len(piece) > 17 for piece in pieces)
        or any(len(number) > 5 for number in numbers)
    )


def is_hash(value: bytes) -> bool:
    return _HASH.fullmatch(value[:_ENOUGH]) is not None


def is_placeholder(value: bytes) -> bool:
    """Such as `${API_KEY}`, `<your key>`, `***` or nothing at all."""
    return value == MARKER or (len(value) < _ENOUGH and _PLACEHOLDER.fullmatch(value) is not None)


def placeholder_at(data: bytes, start: int) -> bool:
    found = _PLACEHOLDER.match(data, start, start + _ENOUGH)
    return (
        found is not None
        and found.end() > start
        and not data[found.end() : found.end() + 1].isalnum()
    )


def is_prose(line: bytes) -> bool:
    words = line.split()
    return len(words) > 1 and is_plain_word(words[0]) and _SMALL_WORDS.search(line) is not None


def could_be_a_passphrase(line: bytes) -> bool:
    """A few lower-case words, which do not describe a parameter."""
    words = line.split()
    return (
        len(words) < 7
        and line.islower()
        and all(map(bytes.isalpha, words))
        and not _DESCRIBES.search(line)
    )


def is_plain_word(value: bytes) -> bool:
    letters = value.rstrip(b".,:;!?").replace(b"-", b"")
    return letters.isalpha() and len(letters) < 18 and (letters[1:].islower() or len(letters) < 2)
