"""Draws the tree, a line at a time. Nothing is redrawn, so a file reads as a terminal does."""

from __future__ import annotations

import textwrap
import threading
import zlib
from collections.abc import Iterator
from typing import Any

from thena_core import Event, printable
from thena_log._branches import Branches, Place
from thena_log._console import Console
from thena_log._wording import as_text, cause, contents, facts, is_repeat

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _PLAIN = "1", "2", "31", "32", "33", "0"
_OWN = "own"  # A color that follows from the text, to tell runs and branches apart.
_OWN_COLORS = ("34", "35", "36", "94", "95", "96")
_ENDINGS = {
    "done": ("✓", _GREEN),
    "failed": ("✗", _RED),
    "stopped": ("■", _YELLOW),
    "cancelled": ("■", _YELLOW),
    "paused": ("‖", _YELLOW),
}
_LONGEST_TAG = 16
_NARROWEST_TEXT = 30


class Tree:
    def __init__(self, console: Console, *, content: bool, max_chars: int | None) -> None:
        self._console, self._content, self._max_chars = console, content, max_chars
        self._branches = Branches()
        self._lock = threading.RLock()

    def show(self, event: Event) -> None:
        with self._lock:
            place = self._branches.locate(event)
        if not self._is_worth_a_line(event):
            return
        color, width = self._console.screen()
        paint = _colored if color else _uncolored
        # Each line names its run, since another Log may be writing to the same stream.
        tag, rails, branch = _tag(event.run_id), " " + "│ " * place.depth, printable(place.branch())
        name = printable(f"{place.label} {event.name}" if event.kind == "chat" else place.label)
        mark, mark_color = _mark(event)
        margin = paint(tag, _OWN) + paint(rails, _DIM)
        line = f"{margin}{paint(mark, mark_color)} {paint(branch, _OWN)}"
        line += paint(name, _PLAIN if event.kind in ("chat", "tool") else _BOLD)

        texts = list(self._texts(event, place))
        if told := printable(" · ".join(map(self._cut, facts(event)))):
            if width and len(f"{tag}{rails}{mark} {branch}{name}  {told}") > width:
                texts.insert(0, (told, _DIM))
            else:
                line += "  " + paint(told, _DIM)
        for text, text_color in texts:
            # No node's line has this gutter, so no text can pass for one.
            gutter = "\n" + margin + paint("  ┆ ", _DIM)
            room = width and max(width - len(tag + rails) - 6, _NARROWEST_TEXT)
            line += gutter + f"{gutter}  ".join(paint(x, text_color) for x in _lines(text, room))
        self._console.write(line)

    def _is_worth_a_line(self, event: Event) -> bool:
        if event.phase == "start" and event.kind == "chat":
            return self._content and any(contents(event))
        if event.phase == "note":
            return bool(event.notes) or (self._content and any([*facts(event), *contents(event)]))
        return True

    def _texts(self, event: Event, place: Place) -> Iterator[tuple[str, str]]:
        """What goes under a node's line. What a node only hands up from a child is left out."""
        said: Any = None
        if event.status not in (None, "done"):
            said = cause(event)
            if said and (said != place.last_said or place.parent is None):
                yield self._cut(as_text(said)), _mark(event)[1]
        elif self._content:
            for label, said in contents(event):
                if label != "output" or said != place.last_said:
                    yield f"{label}: {self._cut(as_text(said))}", _PLAIN
        if said is not None and event.phase == "end" and place.parent:
            place.parent.last_said = said

    def _cut(self, text: str) -> str:
        most = self._max_chars
        if most is None or len(text) <= most:
            return text
        return f"{text[:most]}… ({len(text) - most:,} more characters)"


def _tag(run_id: str) -> str:
    """Not the start of a long id, which many runs may share."""
    return printable(run_id) if len(run_id) <= _LONGEST_TAG else f"{_checksum(run_id) >> 8:06x}"


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _mark(event: Event) -> tuple[str, str]:
    if event.status:
        return _ENDINGS[event.status]
    if event.phase == "start":
        return "▸", _DIM
    return ("↻", _YELLOW) if is_repeat(event) else ("·", _DIM)


def _lines(text: str, room: int | None) -> Iterator[str]:
    """Folded here, since a terminal would fold a long line out from behind its gutter."""
    for line in text.rstrip("\r\n").split("\n"):
        shown = printable(line.removesuffix("\r").expandtabs(4))
        yield from textwrap.wrap(shown, room) if room and len(shown) > room else [shown]


def _colored(text: str, color: str) -> str:
    if color == _OWN:
        color = _OWN_COLORS[_checksum(text) % len(_OWN_COLORS)]
    return f"\x1b[{color}m{text}\x1b[0m" if text and color != _PLAIN else text


def _uncolored(text: str, _color: str) -> str:
    return text
