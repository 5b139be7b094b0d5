"""A reply's text, calls and signed reasoning, kept in their order for the server that wrote them.

Only the length of a text is kept, so what a hook changes in a message is what goes back.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs

from thena_core import Message, Opaque, Reply, Request, ToolCall
from thena_http._errors import HttpError

Json = dict[str, Any]
# Text or a call, with the server's own fields for it; or `None`, with a block to send as it is.
Part = tuple[str | ToolCall | None, Json]

_VERSION = 1


def message_of(parts: Sequence[Part], origin: str, reasoning: str | None = None) -> Message:
    """The message that `parts_of` takes apart again."""
    text, calls, plain = "", [], True
    for value, fields in parts:
        if isinstance(value, str):
            text += value
        elif value:
            calls.append(value)
        if fields:
            plain = False
    opaque = None if plain else _opaque(origin, parts=list(map(_entry, parts)))
    return Message(
        role="assistant", content=text, tool_calls=calls, reasoning=reasoning, opaque=opaque
    )


def _entry(part: Part) -> Json:
    value, fields = part
    if isinstance(value, str):
        return {"kind": "text", "length": len(value), "fields": fields}
    return {"kind": "call" if value else "block", "fields": fields}


def _opaque(origin: str, **data: object) -> Opaque:
    return Opaque(provider=origin, data={"version": _VERSION} | data)


def _kept(message: Message, origin: str) -> Json:
    opaque = message.opaque
    if opaque and opaque.provider == origin and opaque.data.get("version") == _VERSION:
        data: Json = opaque.data
        return data
    return {}


def parts_of(message: Message, origin: str) -> list[Part]:
    """In the order that they came in. Blank text is left out, as servers refuse it."""
    text, calls = message.text, iter(message.tool_calls)
    parts: list[Part] = []
    if message.opaque and (entries := _kept(message, origin).get("parts")):
        unchanged = len(text) == sum(entry.get("length", 0) for entry in entries)
        for entry in entries:
            if entry["kind"] == "block":
                parts.append((None, entry["fields"]))
            elif entry["kind"] == "text":
                end = entry["length"] if unchanged else len(text)
                if text[:end].strip():
                    parts.append((text[:end], entry["fields"]))
                text = text[end:]
            elif call := next(calls, None):
                parts.append((call, entry["fields"]))
    if text.strip():
        parts.append((text, {}))
    for call in calls:
        parts.append((call, {}))
    return parts


async def past_stale_reasoning(
    ask: Callable[[Request], Awaitable[Reply]],
    request: Request,
    origin: str,
    refusal: re.Pattern[str],
) -> Reply:
    """`ask(request)`, and once more without the earlier reasoning if the server refuses that.

    It is signed for one account, or for one prompt, and either may have changed since.
    """
    try:
        return await ask(request)
    except HttpError as error:
        stale = error.status == 400 and refusal.search(f"{error} {error.code}")
        if not (stale and any(_kept(message, origin) for message in request.messages)):
            raise
    request.on_retry(refused="earlier reasoning")
    reply = await ask(attrs.evolve(request, messages=_forgotten(request.messages)))
    # Noted in the history, so that later turns and runs neither fail nor lose newer reasoning.
    noted = _opaque(origin, **_kept(reply.message, origin) | {"starts_afresh": True})
    return attrs.evolve(reply, message=attrs.evolve(reply.message, opaque=noted))


def without_stale_reasoning(messages: Sequence[Message], origin: str) -> Sequence[Message]:
    """The messages, less what `past_stale_reasoning` has found to be refused."""
    for at in range(len(messages) - 1, 0, -1):
        if messages[at].opaque and _kept(messages[at], origin).get("starts_afresh"):
            return [*_forgotten(messages[:at]), *messages[at:]]
    return messages


def _forgotten(messages: Sequence[Message]) -> list[Message]:
    return [attrs.evolve(each, opaque=None) if each.opaque else each for each in messages]
