"""Tells whether a stored summary was made from these very messages."""

from __future__ import annotations

import hashlib

from thena_core import Message, to_json


class Digest:
    """Hashes only what was added since the last time, so that a long conversation stays cheap."""

    def __init__(self) -> None:
        self._hashed: tuple[Message, ...] = ()
        self._hash = hashlib.sha256()

    def of(self, messages: tuple[Message, ...]) -> str:
        if messages[: len(self._hashed)] != self._hashed:
            self._hashed, self._hash = (), hashlib.sha256()
        self._hash.update(b"".join(map(_written, messages[len(self._hashed) :])))
        self._hashed = messages
        return self._hash.hexdigest()


def _written(message: Message) -> bytes:
    said = message.text + "".join([to_json([c.name, c.arguments]) for c in message.tool_calls])
    return f"{message.role} {len(said)} {said}".encode(errors="surrogatepass")
