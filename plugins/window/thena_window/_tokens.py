"""A cautious count of tokens, with no tokenizer."""

from __future__ import annotations

import string

from thena_core import Message, ToolSpec, to_json

IMAGE = 1600
FRAME = 6  # The role and the marks round a message.
_CALL_FRAME = 16
_TOOL_FRAME = 16


def _sixths(byte: int) -> int:
    """What one byte of UTF-8 costs, in sixths of a token."""
    character = chr(byte)
    if character == " ":
        return 1
    if character in string.ascii_lowercase:
        return 2  # More than English needs, but other languages use these letters too.
    if character in string.digits:
        return 8  # Many tokenizers split numbers into digits, which also breaks up hex.
    if character in string.ascii_uppercase:
        return 7
    if character in string.punctuation:
        return 4
    # These begin the letters of Greek to Arabic, of Indic scripts and Thai, and of Chinese and
    # Japanese, for which tokenizers have entries. Elsewhere, every byte may be a token.
    return 1 if 0xCE <= byte <= 0xE0 or 0xE3 <= byte <= 0xE9 else 6


# Each byte becomes as many one-bits as it costs, so that the sum is done in C.
_AS_BITS = bytes((1 << _sixths(byte)) - 1 for byte in range(256))


def in_text(text: str) -> int:
    bits = text.encode(errors="replace").translate(_AS_BITS)
    return (int.from_bytes(bits).bit_count() + 5) // 6


def in_message(message: Message) -> int:
    tokens = FRAME + in_text(message.text + (message.reasoning or ""))
    for call in message.tool_calls:
        tokens += _CALL_FRAME + in_text(call.name + to_json(call.arguments))
    return tokens + IMAGE * len(message.images)


def in_tool(tool: ToolSpec) -> int:
    return _TOOL_FRAME + in_text(tool.name + tool.description + to_json(tool.schema))
