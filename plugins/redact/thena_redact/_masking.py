"""Masks a text. In JSON each string is masked as a text of its own, so JSON stays valid."""

from collections.abc import Iterator

from thena_redact._json import Token, Tokens, escape, is_json, unescape
from thena_redact._listed import Found, Listed
from thena_redact._readers import read
from thena_redact._spans import MARKER, Span, edited, masked, merged, positions
from thena_redact._triggers import Trigger, find_triggers

_MAX_DEPTH = 20  # Of JSON in JSON, where a quote by then takes a million backslashes.
_MAX_ROUNDS = 8
_MAX_TRIGGERS = 10_000
_BEFORE_CUT = 1000
_LEFT_OUT = b"\n[The rest is left out: over 10,000 places in this text need checking.]"
_NEAR = 400  # More than any reader looks around it.


class Masker:
    def __init__(self, listed: Listed | None = None, *, built_in: bool = True) -> None:
        self._listed = listed or Listed((), ())
        self._built_in = built_in

    def mask(self, data: bytes, depth: int = 0) -> bytes:
        return self._mask(data, self._triggers(data, 0, len(data)), depth)

    def mask_in_a_run(self, data: bytes) -> bytes:
        """Each trigger is read in Python, on the event loop, so their number has a limit."""
        triggers = find_triggers(data, 0, len(data), _MAX_TRIGGERS) if self._built_in else []
        if len(triggers) < _MAX_TRIGGERS:
            return self._mask(data, triggers, 0)
        # The cut may have left part of a secret unrecognisable, so what is just before it goes too.
        head = self.mask(data[: triggers[-1].start])[:-_BEFORE_CUT]
        return head.decode(errors="ignore").encode() + _LEFT_OUT

    def _mask(self, data: bytes, triggers: list[Trigger], depth: int) -> bytes:
        """A marker changes how its neighbours read, so they are read until nothing changes."""
        hiding = self._listed.hiding_places(data)
        was_json = False
        for _ in range(_MAX_ROUNDS):
            found = self._listed.find(data)
            if not (triggers or found or hiding):
                break
            if depth > _MAX_DEPTH:
                return MARKER
            if was_json or is_json(data):
                starts = [*(each.start for each in triggers), *(each.start for each in found)]
                places = [] if was_json else hiding + starts  # A string needs one visit.
                shown, was_json = self._mask_json(data, triggers, found, places, depth), True
            else:
                shown = masked(data, [*read(data, triggers), *(each.span for each in found)])
            if shown == data:
                break
            data = shown
            near = merged(Span(max(0, at - _NEAR), at + _NEAR) for at in positions(data, MARKER))
            triggers = [each for span in near for each in self._triggers(data, *span[:2])]
            hiding = [] if was_json else self._listed.hiding_places(data)
        return data

    def _triggers(self, data: bytes, start: int, end: int) -> list[Trigger]:
        return find_triggers(data, start, end) if self._built_in else []

    def _mask_json(
        self,
        data: bytes,
        triggers: list[Trigger],
        found: list[Found],
        places: list[int],
        depth: int,
    ) -> bytes:
        """Masks the strings at `places`, and the secrets that are known from outside a string."""
        tokens = Tokens(data)
        starts = [*places, *(each.start for each in triggers), *(each.start for each in found)]
        strings = {start: tokens.string_at(start) for start in sorted(starts)}
        across = [
            *read(data, (each for each in triggers if _leaves(each, strings[each.start]))),
            *(each.span for each in found if _is_outside_values(each, strings[each.start])),
            *_keys_in_lines(data, triggers, tokens),
        ]
        spans: dict[Token, list[Span]] = {each: [] for at in places if (each := strings[at])}
        tokens.rewind()
        for span in merged(across):
            for token in tokens.within(span.start, span.end):
                if not token.is_key:
                    spans.setdefault(token, []).append(span)
        edits = (self._edit(data, token, spans[token], depth) for token in sorted(spans))
        return edited(data, filter(None, edits))

    def _edit(
        self, data: bytes, token: Token, spans: list[Span], depth: int
    ) -> tuple[int, int, bytes] | None:
        """What replaces a token that holds a trigger, or that `spans` reach into."""
        if not data.startswith(b'"', token.start):
            return token.start, token.end, b'"%s"' % MARKER
        start, end = token.start + 1, token.end if token.is_cut_off else token.end - 1
        written = data[start:end]
        if spans and (b"\\" in written or is_json(written)):  # No part of it is safe to cut.
            return start, end, MARKER
        content = unescape(written)
        inside = [
            Span(max(each.start, start) - start, min(each.end, end) - start) for each in spans
        ]
        shown = self.mask(masked(content, inside), depth + 1)
        if shown == content:
            return None
        return start, end, escape(shown, ascii_only=written.isascii())


def _leaves(trigger: Trigger, string: Token | None) -> bool:
    """Whether a trigger takes in a quote of its string, as a key or an argument in a list does."""
    return string is None or trigger.start == string.start or trigger.end >= string.end


def _keys_in_lines(data: bytes, triggers: list[Trigger], tokens: Tokens) -> Iterator[Span]:
    """Private keys with a string for each line, as in a notebook."""
    tokens.rewind()
    for span in merged(read(data, (each for each in triggers if each.kind == "pem"))):
        string = tokens.string_at(span.start)
        if string and span.end > string.end:
            yield Span(string.end, span.end)


def _is_outside_values(found: Found, string: Token | None) -> bool:
    return string is None or found.start == string.start or string.is_key
