"""Lines for standard error. They are made from events, whose content is masked already."""

from __future__ import annotations

from thena_core import Event, Usage, to_json

_WIDTH = 100


def progress_line(event: Event) -> str | None:
    if event.phase in ("text", "reset") or event.parent_id is None:
        return None
    content = event.content or {}
    if event.phase == "start" and event.kind in ("agent", "step"):
        return f"> {event.name}"
    if event.phase == "start" and event.kind == "tool":
        arguments = to_json(content["arguments"]) if content.get("arguments") else ""
        return f"> {event.name} {arguments}"
    if event.kind == "tool" and event.status == "failed":
        cause = content.get("error") or content.get("result")
        return f"! {event.name} failed" + (f": {cause}" if cause else "")
    if event.notes.get("restored"):  # Its start was shown, and must not pass for a second run.
        is_shown = event.kind in ("agent", "step", "tool")
        return f"= {event.name} comes from the journal, and does not run" if is_shown else None
    if event.kind == "chat" and event.notes:
        return f"! {event.name} {to_json(event.notes)}"
    return None


def summary(seconds: float, usage: Usage) -> str:
    parts = [f"Done in {seconds:.1f} s", _count(usage.chat_calls, "model call")]
    parts.append(_count(usage.tool_calls, "tool call"))
    if usage.input_tokens is not None and usage.output_tokens is not None:
        parts.append(_count(usage.input_tokens + usage.output_tokens, "token"))
    parts.append(f"${usage.cost_usd:.4f}" if usage.cost_usd else "")
    return ", ".join(filter(None, parts))


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number > 1)}" if number else ""


def clipped(line: str) -> str:
    return line if len(line) <= _WIDTH else line[: _WIDTH - 3] + "..."
