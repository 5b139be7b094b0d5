"""Masks a text. In JSON each string is masked as a text of its own, so JSON stays valid."""

from collections.abc import Iterable

import attrs

from thena_redact._json import Token, Tokens, escape, is_json, unescape
from thena_redact._listed import Found, Listed
from thena_redact._readers import read
from thena_redact._spans import MARKER, Span, edited, masked, merged
from thena_redact._triggers import Trigger, find_triggers

_MAX_DEPTH = 20  # Of JSON in JSON, where a quote by then takes a million backslashes.
_MAX_ROUNDS = 8


@attrs.frozen
class Masker:
    listed: Listed | None = None
    built_in: bool = True

    def mask(self, data: bytes) -> bytes:
        """A marker changes how its neighbours read, so this goes on until nothing changes."""
        for _ in range(_MAX_ROUNDS):
            before, data = data, self._text(data, 0)
            if data == before:
                break
        return data

    def _text(self, data: bytes, depth: int) -> bytes:
        triggers = find_triggers(data) if self.built_in else []
        found = self.listed.find(data) if self.listed else []
        hiding = self.listed.hiding_places(data) if self.listed else []
        if not (triggers or found or hiding):
            return data
        if depth > _MAX_DEPTH:
            return MARKER
        if not is_json(data):
            return masked(data, [*read(data, triggers), *(each.span for each in found)])

        tokens = Tokens(data)
        places = [*hiding, *(each.start for each in triggers), *(each.start for each in found)]
        strings = {place: tokens.string_at(place) for place in sorted(places)}
        spans = [
            *read(data, (each for each in triggers if _leaves(each, strings[each.start]))),
            *(each.span for each in found if _is_outside_values(each, strings[each.start])),
        ]
        parts: dict[Token, list[Span]] = {string: [] for string in strings.values() if string}
        tokens.rewind()
        for span in merged(spans):
            for token in tokens.within(span.start, span.end):
                if not token.is_key:
                    parts.setdefault(token, []).append(span)
        edits = (self._edit(data, *part, depth) for part in sorted(parts.items()))
        return edited(data, filter(None, edits))

    def _edit(
        self, data: bytes, token: Token, spans: Iterable[Span], depth: int
    ) -> tuple[int, int, bytes] | None:
        """What replaces a token that holds a trigger, or that `spans` reach into."""
        if not data.startswith(b'"', token.start):
            return token.start, token.end, b'"%s"' % MARKER
        start, end = token.start + 1, token.end if token.is_cut_off else token.end - 1
        written = data[start:end]
        inside = [Span(max(s.start, start) - start, min(s.end, end) - start) for s in spans]
        if inside and (b"\\" in written or is_json(written)):  # No part of it is safe to cut.
            return start, end, MARKER
        content = unescape(written)
        shown = self._text(masked(content, inside), depth + 1)
        if shown == content:
            return None
        return start, end, escape(shown, ascii_only=written.isascii())


def _leaves(trigger: Trigger, string: Token | None) -> bool:
    """Whether a trigger takes in a quote of its string, as a key or an argument in a list does."""
    return string is None or trigger.start == string.start or trigger.end >= string.end


def _is_outside_values(found: Found, string: Token | None) -> bool:
    return string is None or found.start == string.start or string.is_key
