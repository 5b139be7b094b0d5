"""Stretches of UTF-8 text, and their replacement."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

MARKER = b"[REDACTED]"


class Span(NamedTuple):
    start: int
    end: int
    quote: bytes = b""  # Put around the marker where a number or a list stood.


def nothing_until(position: int) -> Span:
    """Masks nothing, and says how far a reader got, so that no text is read over and over."""
    return Span(position, position)


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch joined and the empty ones dropped."""
    joined: list[Span] = []
    for span in sorted(span for span in spans if span.start < span.end):
        if not joined or span.start > joined[-1].end:
            joined.append(span)
        elif span.end > joined[-1].end:
            joined[-1] = Span(joined[-1].start, span.end, joined[-1].quote or span.quote)
    return joined


def masked(data: bytes, spans: Iterable[Span]) -> bytes:
    edits = ((start, end, quote + MARKER + quote) for start, end, quote in merged(spans))
    return edited(data, edits)


def edited(data: bytes, edits: Iterable[tuple[int, int, bytes]]) -> bytes:
    pieces: list[bytes | memoryview] = []
    view, done = memoryview(data), 0
    for start, end, replacement in edits:
        pieces += view[done:start], replacement
        done = end
    return b"".join([*pieces, view[done:]]) if pieces else data


def positions(data: bytes, part: bytes) -> Iterator[int]:
    position = data.find(part)
    while position >= 0:
        yield position
        position = data.find(part, position + len(part))


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
