"""What the tree says about an event. Any content may be absent, or text in place of a structure."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from thena_core import Event

_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _to_json(value)


def facts(event: Event) -> Iterator[str]:
    """What follows the name on a node's line."""
    content, notes = event.content or {}, event.notes
    if event.phase == "start":
        if event.parent_id is None:
            yield f"run {event.run_id}"
        if content.get("source") == "rescued":
            yield "rescued from text"
    elif event.phase == "note":
        if is_repeat(event):
            yield f"round {notes['round']}" if "round" in notes else f"attempt {notes['attempt']}"
            notes = {key: each for key, each in notes.items() if key not in ("round", "attempt")}
        for key, value in notes.items():
            yield f"{key}: {as_text(value)}"
        if _changes_the_prompt(event):
            yield "a hook changed the prompt"
    else:
        if event.status != "done":
            yield str(event.status)
        yield _duration(event.duration or 0)
        yield from _usage(event)
        if content.get("finish_reason") not in (None, "stop", "tool_calls"):
            yield f"finish: {content['finish_reason']}"
        if content.get("model", event.name) != event.name:
            yield f"answered by {content['model']}"


def _changes_the_prompt(event: Event) -> bool:
    """A note that builds on an earlier call holds this one's first prompt, which came late."""
    return event.phase == "note" and (event.content or {}).get("base") == event.node_id


def is_repeat(event: Event) -> bool:
    """Whether a note tells of a loop's round or of a retry."""
    return (event.kind == "loop" and "round" in event.notes) or (
        event.kind == "chat" and "attempt" in event.notes
    )


def _duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))


def _usage(event: Event) -> Iterator[str]:
    if (usage := event.usage) is None:
        return
    if event.parent_id is None:
        for count, what in ((usage.chat_calls, "chat"), (usage.tool_calls, "tool call")):
            if count:
                yield f"{count:,} {what}{'s' if count > 1 else ''}"
    if usage.input_tokens or usage.output_tokens:
        sent, received = (
            "?" if count is None else f"{count:,}"
            for count in (usage.input_tokens, usage.output_tokens)
        )
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        yield f"{sent}{cached} → {received} tokens"
    if cost := usage.cost_usd:
        yield f"${cost:,.{2 if cost >= 1 else 4 if cost >= 0.001 else 6}f}"


def cause(event: Event) -> Any:
    """Why a node did not end well."""
    content = event.content or {}
    why = content.get("error") or content.get("reason") or content.get("result")
    return None if why == event.status else why


def contents(event: Event) -> Iterator[tuple[str, Any]]:
    """The labelled texts that verbose adds."""
    content = event.content or {}
    # An agent's prompt shows in its first chat, and a fan-out's output in its branches.
    hidden = {"agent": "prompt", "parallel": "output"}.get(event.kind)
    for key in ("prompt", "system", "tools", "arguments", "result", "output"):
        if key != hidden and content.get(key) not in (None, "", {}):
            yield key, content[key]
    # A later turn begins with the reply and the results that are just above it.
    is_later_turn = (content.get("base") or "").rpartition("/")[0] == event.parent_id
    shown = ("assistant", "tool") if is_later_turn and not _changes_the_prompt(event) else ()
    messages = content.get("messages")
    for message in messages if isinstance(messages, list) else ():
        if message["role"] not in shown:
            yield from _message(message["role"], message)
    if "reply" in content:
        yield from _message("reply", content["reply"])


def _message(label: str, message: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if "reasoning" in message:
        yield "reasoning", message["reasoning"]
    if message["content"]:
        yield label, message["content"]
    if label != "reply":  # A reply's calls become nodes of their own.
        for call in message.get("tool_calls", ()):
            yield "call", call
