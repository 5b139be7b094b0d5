"""Keeps text from a model or a tool from driving a terminal."""

from __future__ import annotations

import json
import re

# C0, DEL and C1; the marks and overrides of bidirectional text; line separators; surrogates.
_CONTROL = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_BEYOND_ASCII = re.compile(r"[^ -~]")


def printable(text: str, *, keep: str = "", strict: bool = False) -> str:
    """`text` with its control characters, but for those in `keep`, written as JSON writes them.

    `strict` also writes out what has no glyph, such as a joiner or a no-break space. Prose needs
    those, but where a person must judge the text they can make one thing look like another.
    """

    def written(found: re.Match[str]) -> str:
        return (
            found[0] if found[0] in keep or found[0].isprintable() else json.dumps(found[0])[1:-1]
        )

    return (
        text if text.isprintable() else (_BEYOND_ASCII if strict else _CONTROL).sub(written, text)
    )
