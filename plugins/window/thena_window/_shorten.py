"""Takes the middle out of what is too long. The start says what it is, and the end how it went."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from thena_core import Image, Message
from thena_window import _tokens

_LEAST_OF_A_RESULT = 40  # Tokens. With less, a model could not tell what its call did.


def to_chars(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    kept = max(0, most - len(_mark(len(text))))
    return text[: kept - kept // 3] + _mark(len(text) - kept) + text[len(text) - kept // 3 :]


def to_tokens(text: str, most: int, count: Callable[[str], int] = _tokens.in_text) -> str:
    short, chars = text, len(text)
    while chars and (tokens := count(short)) > most:
        chars = int(chars * max(most, 0) / tokens * 0.97)
        short = to_chars(text, chars)
    return short


def result_to_chars(message: Message, most: int | None) -> Message:
    if most is None or message.role != "tool" or len(message.text) <= most:
        return message
    return _holding(message, to_chars(message.text, most), message.images)


def results_to_tokens(results: Sequence[Message], room: int) -> list[Message]:
    """Small results stay whole, and the large ones share what is left."""
    fitted = list(results)
    by_size = sorted((_tokens.in_message(each), at) for at, each in enumerate(results))
    for done, (size, at) in enumerate(by_size):
        share = max(room // (len(results) - done), _LEAST_OF_A_RESULT)
        if size > share:
            fitted[at] = _result_to_tokens(results[at], share - _tokens.FRAME)
        room -= min(size, share)
    return fitted


def _result_to_tokens(message: Message, most: int) -> Message:
    images = message.images[: max(0, most - _LEAST_OF_A_RESULT) // _tokens.IMAGE]
    lost = len(message.images) - len(images)
    text = f"[{lost} images cut]\n{message.text}" if lost else message.text
    return _holding(message, to_tokens(text, most - len(images) * _tokens.IMAGE), images)


def _holding(message: Message, text: str, images: list[Image]) -> Message:
    return attrs.evolve(message, content=(text, *images) if images else text)


def _mark(missing: int) -> str:
    return f"\n[{missing} characters cut]\n"
