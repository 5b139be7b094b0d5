"""Where a quoted string, a list or a YAML block ends."""

import re

from thena_redact._spans import Span

OPENING = re.compile(rb"(?:[bruf]{1,2}|[@$])?(\\*+)(\"\"\"|'''|[\"'`])")

_QUOTES = {quote: re.compile(rb"(?<!\\)(\\*+)%s" % quote) for quote in (b'"', b"'", b"`")}
_LINE = re.compile(rb"[^\r\n]*+")
_LINE_ENDS = re.compile(rb"[,;]?[ \t]*+(?:[\r\n]|\Z)")
_IN_BRACKETS = re.compile(
    rb"(?:[\s,:]|\\++[nrt])*+"
    rb"(?:([\[({])|([\])}])|(?=b?\\*+[\"'])|[\d.eE+-]++|true|false|null|True|False|None)"
)
_INDENTED = re.compile(rb"(?:\r?\n)++([ \t]*+)([^\r\n]*+)")


def read_string(data: bytes, opening: re.Match[bytes]) -> tuple[Span, int]:
    """The content of a string, and where the text goes on. One left open ends with its line."""
    start, (escapes, quote) = opening.end(), opening.groups()
    if len(quote) == 3:
        end = data.find(escapes + quote, start)
        return (Span(start, end), end + 3) if end >= 0 else (Span(start, len(data)), len(data))
    # Inside another string, a quote has 1, 3, 7... backslashes, and a backslash is 2, 4, 8...
    backslash = len(escapes) + 1
    for found in _QUOTES[quote].finditer(data, start):
        count = len(found[1])
        if count % (2 * backslash) == 2 * backslash - 1:
            continue
        is_ours = count % backslash == backslash - 1
        end = found.end() - backslash if is_ours else found.start()
        if data.find(b"\n", start, end) < 0 or _LINE_ENDS.match(data, found.end()):
            return Span(start, end), found.end()
        break
    line = _LINE.match(data, start)
    end = line.end() if line else start
    return Span(start, end), end


def end_of_brackets(data: bytes, start: int) -> int:
    """The end of a list or an object of literals, or of as much of it as is there."""
    position, depth = start, 0
    while found := _IN_BRACKETS.match(data, position):
        position = found.end()
        if found[1]:
            depth += 1
        elif found[2]:
            depth -= 1
            if depth == 0:
                break
        elif opening := OPENING.match(data, position):
            position = read_string(data, opening)[1]
    return position


def read_block(data: bytes, line_end: int, indent: int, *, of_items: bool) -> Span:
    """The lines under a YAML key whose own line is indented by `indent`."""
    start = end = line_end
    while line := _INDENTED.match(data, end):
        is_item = of_items and line[2].startswith(b"- ") and len(line[1]) >= indent
        if not is_item and (of_items or len(line[1]) <= indent):
            break
        if end == line_end:
            start = line.start(2) + 2 * of_items
        end = line.end()
    return Span(start, end)
