"""Turns the many ways in which servers say no into one error."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from thena_core import ProviderError

_STATUS_OF_CODE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "timeout": 408,
    "request_too_large": 413,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "internal_error": 500,
    "server_error": 500,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_MARKUP = re.compile(r"<[^<>]*>")


class HttpError(ProviderError):
    """`code` is the server's own name for the fault, or `"unreachable"` if none answered."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        code: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, status=status, retryable=retryable)
        self.code = code
        self.retry_after = retry_after

    def advise(self, advice: str) -> None:
        """Add what the user can do about it."""
        self.args = (f"{str(self).rstrip('.')}. {advice}",)


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> HttpError:
    """For an answer with a failing status, or one that is not JSON."""
    try:
        message, codes = _read(orjson.loads(body))
    except orjson.JSONDecodeError:
        message, codes = _MARKUP.sub(" ", body.decode(errors="replace")), []
    lead = f"answered {status}" if status >= 300 else f"answered {status}, but not with JSON"
    return HttpError(
        f"{lead}: {message}" if message.strip() else lead,
        status=status,
        retryable=_passes(status, codes),
        code=codes[0] if codes else None,
        retry_after=_retry_after(headers),
    )


def inner_error(document: Any) -> HttpError:
    """For an error that arrives under status 200. Its own code says whether to try again."""
    message, codes = _read(document)
    statuses = (
        int(code) if re.fullmatch("[45][0-9][0-9]", code) else _STATUS_OF_CODE.get(code)
        for code in codes
    )
    status = next(filter(None, statuses), None)
    # A request that was accepted and then broke for no named reason was not at fault itself.
    retryable = _passes(status, codes) if status else not codes
    code = codes[0] if codes else None
    return HttpError(
        f"failed while answering: {message}", status=status, retryable=retryable, code=code
    )


def _passes(status: int, codes: list[str]) -> bool:
    return (status in (408, 425, 429) or status >= 500) and "insufficient_quota" not in codes


def _read(document: Any) -> tuple[str, list[str]]:
    if isinstance(document, list) and document:  # Gemini wraps its errors in a list.
        document = document[0]
    error = document.get("error") or document if isinstance(document, dict) else document
    if not isinstance(error, dict):
        return str(error), []
    message = str(error.get("message") or error.get("detail") or error)
    if isinstance(extra := error.get("metadata"), dict) and extra.get("raw"):
        message += f": {extra['raw']}"  # OpenRouter keeps the real cause there.
    codes = (error.get("code"), error.get("type"))
    return message, [str(code) for code in codes if code and code != "error"]


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
