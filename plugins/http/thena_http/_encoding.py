"""Every turn sends the whole conversation again. Only what is new in it is encoded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from thena_core import ConfigError, Message, Request, ToolCall, ToolSpec, to_json


def encode(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError as error:
        raise ConfigError(f"The request cannot be written as JSON: {error}.") from None


def encode_arguments(call: ToolCall) -> bytes:
    try:
        return orjson.dumps(call.arguments)
    except TypeError:  # Models write integers beyond 64 bits, which orjson refuses.
        return to_json(call.arguments).encode(errors="replace")


def encode_messages(
    request: Request,
    origin: str,
    translate: Callable[[Sequence[Message], str], list[Any]],
    *,
    loose: int = 0,
) -> list[Any]:
    """The value for the body's list of messages.

    `translate(messages, origin)` gets them all, or the rest from a message with tool calls on.
    `origin` names the server and the model, as in `Opaque.provider`. The last `loose` items stay
    as they were translated, for a caller that puts marked copies in their place.
    """
    messages = request.messages
    before, parts, items = request.memo.get(origin, ((), [], []))
    known = len(before)
    if not (len(messages) > known and messages[known].tool_calls and messages[:known] == before):
        known, parts, items = 0, [], []
    items = items + translate(messages[known:], origin)
    if (settled := len(items) - loose) > 0:
        parts, items = [*parts, orjson.Fragment(encode(items[:settled])[1:-1])], items[settled:]
    request.memo[origin] = messages, parts, items
    return [*parts, *items]


def encode_tools(request: Request, translate: Callable[[ToolSpec], Any]) -> orjson.Fragment:
    """The value for the body's list of tools. `translate` is as for `ToolSpec.translated`."""
    if not request.tools:
        return orjson.Fragment(b"[]")
    # Kept with the first tool, so that it also serves the agent's later runs.
    lists = request.tools[0].translated(_lists_led_by)
    tools, encoded = lists.get(translate) or ((), None)
    if encoded is None or tools != request.tools:
        encoded = orjson.Fragment(encode([tool.translated(translate) for tool in request.tools]))
        lists[translate] = request.tools, encoded
    return encoded


def _lists_led_by(tool: ToolSpec) -> dict[Any, tuple[tuple[ToolSpec, ...], orjson.Fragment]]:
    return {}


def add_extra(body: dict[str, Any], extra: Mapping[str, Any]) -> None:
    """Raw fields win, but join the body's objects and its tools, so as not to wipe those out."""
    for name, value in extra.items():
        if name == "tools" and name in body:
            value = [*orjson.loads(encode(body[name])), *value]
        elif name != "tool_choice" and isinstance(body.get(name), dict) and isinstance(value, dict):
            value = body[name] | value
        body[name] = value
