"""Reads the body of a private key. Its BEGIN and END lines are kept, to say what it was."""

import re

from thena_redact._spans import Span
from thena_redact._triggers import Trigger

_BREAK = rb"(?:\s|\\++[nr])"
_BASE64 = rb"(?:[A-Za-z0-9+/=]|\\++/)"
_HEADER = rb"(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\\"]*+"
_GAP = re.compile(rb"%s*+" % _BREAK)
_WHOLE_BODY = re.compile(rb"(?:%s*+(?:%s|%s++))++" % (_BREAK, _HEADER, _BASE64))
_LONG_RUN = re.compile(rb"[A-Za-z0-9+/]{40}")
# A line may have a prefix, as in a log or a diff, or be a string of its own.
_CUT_BODY = re.compile(
    rb"(?:%(break)s*+(?:%(header)s|%(base64)s{16,}+)"
    rb"|(?:[^\n]{0,4}\n[^\n]{0,40}?|%(break)s*+[\"'][, +]++[\"'])%(base64)s{40,}+)*+"
    rb"(?:%(break)s++%(base64)s++(?![ \t]+\w|[:_-]))?"
    % {b"break": _BREAK, b"header": _HEADER, b"base64": _BASE64}
)
_TAIL = re.compile(rb"((?:\s|[nr]\\++)++)[\w+/=]++(?:(?:\s|[nr]\\++)++(?:[\w+/=](?!\\)){40,}+)++")


def read_private_key(data: bytes, trigger: Trigger) -> Span | None:
    if b"END " in data[trigger.start : trigger.start + 10]:
        return _read_backwards(data, trigger.start)
    is_putty = data.startswith(b"Private", trigger.start)
    after = trigger.end + (is_putty and data[trigger.end : trigger.end + 1].isdigit())
    gap = _GAP.match(data, after)
    start = gap.end() if gap else after
    dashes = -1 if is_putty else data.find(b"----", start)
    if dashes >= 0 and b"END " in data[dashes : dashes + 10]:
        body = _WHOLE_BODY.match(data, start, dashes)
        is_sentence = body and b" " in body[0] and not _LONG_RUN.search(body[0])
        if body and not is_sentence and _GAP.fullmatch(data, body.end(), dashes):
            return Span(start, body.end())
        if _LONG_RUN.search(data, start, dashes):
            return Span(start, dashes)
    body = _CUT_BODY.match(data, after)
    return Span(start, body.end()) if body and body.end() > start else None


def _read_backwards(data: bytes, end: int) -> Span | None:
    """For a key whose beginning is cut off, as by `tail`."""
    tail = _TAIL.match(data[data.rfind(b"----", 0, end) + 1 : end][::-1])
    return Span(end - tail.end(), end - tail.end(1)) if tail else None
