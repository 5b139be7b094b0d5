"""Reads a GGUF file's header. The `gguf` package would bring numpy along for just this."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any, BinaryIO

from thena_core import ConfigError

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_LONGEST_STRING = 1 << 26


def read_metadata(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            magic, version, _tensors, entries = _unpack(file, "4sIQQ")
            if magic != b"GGUF" or version < 2:
                raise ValueError("its first bytes are wrong")
            return {
                _value(file, _STRING): _value(file, *_unpack(file, "I")) for _ in range(entries)
            }
    except (KeyError, OSError, ValueError, struct.error) as error:
        raise ConfigError(f"{path} is no readable GGUF file ({error}). Fetch it again.") from None


def _value(file: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        (size,) = _unpack(file, "Q")
        if size > _LONGEST_STRING:
            raise ValueError("its header is damaged")
        return file.read(size).decode(errors="replace")
    if kind == _ARRAY:
        item_kind, count = _unpack(file, "IQ")
        return [_value(file, item_kind) for _ in range(count)]
    return _unpack(file, _NUMBERS[kind])[0]


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))
