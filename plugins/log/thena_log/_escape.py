"""Makes text from a model or a tool harmless on a terminal."""

from __future__ import annotations

import re

# C0, DEL and C1; the marks and overrides of bidirectional text; line separators; surrogates.
_CONTROL = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escape(text: str) -> str:
    """`text` on one line, with each control character written as Python would write it."""
    return text if text.isprintable() else _CONTROL.sub(_written_out, text)


def _written_out(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()
