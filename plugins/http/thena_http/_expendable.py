"""Fields of a request that some servers or models refuse, and that a call can do without."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import attrs

from thena_http._errors import HttpError


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


@attrs.frozen(eq=False)
class Expendable:
    """`refusal` is searched for in the error. `instead(value)` gives the fields to send in place.

    A refusal is remembered by the app, or only by the agent's task if it is not `lasting`.
    """

    field: str
    refusal: re.Pattern[str] = attrs.field(converter=_pattern)
    instead: Callable[[Any], dict[str, Any]] | None = attrs.field(default=None, kw_only=True)
    lasting: bool = attrs.field(default=True, kw_only=True)

    def explains(self, error: HttpError) -> bool:
        return error.status in (400, 422) and bool(self.refusal.search(f"{error} {error.code}"))

    def take_out(self, body: dict[str, Any]) -> None:
        value = body.pop(self.field)
        for name, other in (self.instead(value) if self.instead else {}).items():
            body.setdefault(name, other)
