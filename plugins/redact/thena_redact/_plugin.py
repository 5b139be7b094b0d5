from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import attrs

from thena_core import hookimpl

_KEYS = r"\b(?:sk-|gh[pousr]_|eyJ)[\w.-]{16,}"
_NAMED = (
    r"""(?i)((?:api[_-]?key|password|secret|token)\\*["']?\s?[:=]\s?\\*["']|Bearer )[^\s"'\\]+"""
)
_URL = r"(://[^\s:/@]*:)[^\s@/]+@"


def redact_secrets(text: str) -> str:
    """`text` with each secret replaced by `[REDACTED]`."""
    text = re.sub(_KEYS, "[REDACTED]", text)
    return re.sub(_URL, r"\1[REDACTED]@", re.sub(_NAMED, r"\1[REDACTED]", text))


@attrs.frozen(eq=False, kw_only=True)
class Redact:
    values: Sequence[str] = attrs.field(default=(), repr=False)
    function: Callable[[str], str | None] = redact_secrets

    @classmethod
    def from_option(cls, function: Callable[[str], str | None]) -> Redact:
        return cls(function=function)

    @hookimpl
    def thena_redact(self, text: str) -> str | None:
        for value in self.values:
            text = text.replace(value, "[REDACTED]")
        return self.function(text)
