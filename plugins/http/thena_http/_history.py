"""A history, made fit for servers that are strict about its shape."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence

import attrs

from thena_core import Message

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def tidied(messages: Sequence[Message], *, images_in_results: bool) -> list[Message]:
    """No empty turn of the model, and no two user messages in a row, which templates refuse.

    Unless `images_in_results`, the images of tool results follow them in a user message.
    """
    tidy: list[Message] = []
    users: list[Message] = []  # They wait, as more may follow.
    for message in messages:
        if message.role == "tool":
            if not images_in_results and not isinstance(message.content, str) and message.images:
                label = f"Returned by the tool call {message.call_id}:"
                users.append(Message(role="user", content=[label, *message.images]))
                message = attrs.evolve(message, content=message.text or "The image follows.")
            tidy.append(message)
        elif message.role == "user":
            users.append(message)
        elif message.tool_calls or message.text.strip():
            if users:
                tidy.append(_joined(users))
                users = []
            tidy.append(message)
    return [*tidy, _joined(users)] if users else tidy


def _joined(users: list[Message]) -> Message:
    if len(users) == 1:
        return users[0]
    contents = [user.content if user.images else [user.text] for user in users]
    return Message(role="user", content=[part for content in contents for part in content])


def sendable_name(written: str) -> str:
    """Services refuse a whole history for one made-up tool name with other characters."""
    return written if _NAME.fullmatch(written) else "unknown_tool"


def sendable_id(call_id: str | None, allowed: re.Pattern[str]) -> str:
    """The id, or one made from it where another provider's would be refused."""
    if call_id and allowed.fullmatch(call_id):
        return call_id
    return f"call_{hashlib.sha256(ascii(call_id).encode()).hexdigest()[:24]}"
