"""Reads the secrets that are known by their own shape."""

import re

from thena_redact._looks import is_random
from thena_redact._spans import Span, nothing_until
from thena_redact._triggers import ESCAPED_GAP, Trigger

_KEY = re.compile(
    rb"(?:%s|_)?((?:[\w-]|\.(?=[\w-])|(?:[+~]|\\*+/)(?=[\w+/]{8})|=(?![\w\"'\\])|=(?=[0-9A-F]{8}\b))++)"
    % ESCAPED_GAP.encode()
)
_KEY_BEFORE = re.compile(rb"(?:\w(?!\\))*+")  # Reads backwards, and not into a `\n`.
_PREFIX = re.compile(rb"[a-z]{2,10}_(?:[a-z0-9]{1,10}_){0,2}")
_ID = re.compile(rb"(?:call|toolu|srvtoolu|tooluse|tool|fc|msg|resp|rs|req|run|thread|file|id)_")
_JWT = re.compile(rb"(eyJ[\w-]++)((?:\.[\w-]*+(?=\.[\w-])|\.[\w-]++={0,2}+){0,4})")
_PATH = re.compile(rb"(?:[\w@-]|\\*+/)*+")


def read_key(data: bytes, trigger: Trigger) -> Span | None:
    found = _KEY.match(data, trigger.start)
    return Span(*found.span(1)) if found else None


def read_key_if_random(data: bytes, trigger: Trigger) -> Span | None:
    found = _KEY.match(data, trigger.start, trigger.start + 200)
    if not found or not is_random(found[1][3:]) or _is_a_name(found[1]):
        return None
    return read_key(data, trigger)


def read_key_of_unknown_vendor(data: bytes, trigger: Trigger) -> Span | None:
    """Hashes are in one case, and the ids that model services give have known prefixes."""
    drawn = data[trigger.end - 32 : trigger.end]
    if drawn in (drawn.lower(), drawn.upper()) or drawn.isalpha() or not is_random(drawn):
        return None
    key = _around(data, trigger)
    if _PREFIX.fullmatch(data, key.start, trigger.end - 32) and not _ID.match(data, key.start):
        return key
    return nothing_until(key.end)


def read_key_from_its_middle(data: bytes, trigger: Trigger) -> Span | None:
    if not is_random(data[trigger.end - 20 : trigger.end]):
        return None
    return _around(data, trigger)


def _around(data: bytes, trigger: Trigger) -> Span:
    before = _KEY_BEFORE.match(data[max(0, trigger.start - 40) : trigger.start][::-1])
    start = trigger.start - (before.end() if before else 0)
    after = _KEY.match(data, trigger.end - 1)
    return Span(start, after.end() if after else trigger.end)


def read_jwt(data: bytes, trigger: Trigger) -> Span | None:
    found = _JWT.search(data, trigger.start)
    if not found:
        return None
    # With no second part it is any JSON in base64, such as a source map.
    return Span(*found.span()) if len(found[2]) > 2 else nothing_until(found.end())


def read_webhook(data: bytes, trigger: Trigger) -> Span | None:
    path = _PATH.match(data, trigger.end)
    return Span(*path.span()) if path and len(path[0]) > 15 else None


def _is_a_name(key: bytes) -> bool:
    """A key has a long unbroken stretch, and `hf_gpt2_v1_fp16_128` has none."""
    return all(len(part) < 12 for part in re.split(rb"[_./-]", key))
