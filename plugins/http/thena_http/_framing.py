"""Cuts a body into JSON documents, from raw bytes and in linear time.

aiohttp's own line reader refuses a long line, and one tool call can be megabytes.
"""

from __future__ import annotations

import codecs

import orjson


class JsonLines:
    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._after_cr = False
        self._first = True

    def feed(self, chunk: bytes) -> list[bytes]:
        """The documents that this chunk completes."""
        return [line for line in self._lines(chunk) if line.strip()]

    def _lines(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes. They end in LF, CRLF or CR."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else None
        if lines and self._parts:
            lines[0], self._parts = b"".join([*self._parts, lines[0]]), []
        if lines and self._first:
            lines[0], self._first = lines[0].removeprefix(codecs.BOM_UTF8), False
        if rest:
            self._parts.append(rest)
        return lines

    def end(self) -> list[bytes]:
        # Servers leave the last line break out. A document that was really cut fails to parse.
        self._after_cr = False
        return self.feed(b"\n\n")


class ServerEvents(JsonLines):
    def __init__(self) -> None:
        super().__init__()
        self._data: list[bytes] = []
        self._failed = False

    def feed(self, chunk: bytes) -> list[bytes]:
        events, data = [], list[bytes]()
        for line in self._lines(chunk):
            if line:
                if line[:5] == b"data:":
                    data.append(line[5:])
                elif line[:6] == b"event:":
                    self._failed = line[6:].strip() == b"error"
            else:
                if self._data:
                    data, self._data = self._data + data, []
                # The space after the colon means nothing to JSON, so it goes with the rest.
                if event := b"\n".join(data).strip():
                    events.append(_as_error(event) if self._failed else event)
                data.clear()
                self._failed = False
        if data:  # Kept as one piece, since short lines would take ten times their size.
            self._data.append(b"\n".join(data))
        return events


def _as_error(data: bytes) -> bytes:
    """An event named `error` is one, whatever its data looks like."""
    try:
        said = orjson.loads(data)
    except orjson.JSONDecodeError:
        said = data.decode(errors="replace")
    wrapped = isinstance(said, dict) and said.get("error")
    return orjson.dumps({"error": wrapped or said or "no cause given"})


def framing_for(content_type: str) -> JsonLines | None:
    """`None` for a body that is one document."""
    kind = content_type.partition(";")[0].strip().lower()
    if kind == "text/event-stream":
        return ServerEvents()
    return JsonLines() if kind.endswith(("ndjson", "jsonl", "jsonlines")) else None
