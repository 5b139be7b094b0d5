"""Observers see a prompt as a change to an earlier one, or a trace would grow as a square."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from thena_core._convert.values import to_json
from thena_core._runtime.execution import Sent
from thena_core._runtime.masking import Fixed
from thena_core._types.provider import Request, ToolSpec

if TYPE_CHECKING:
    from thena_core._steps.context import Context

_NOTHING_SENT = Sent("", None, (), ())


def last_sent(chat: Context) -> Sent:
    """The last request of the same parent, or else of the nearest one with the same name."""
    sent, (place, name) = chat._run.sent, _keys(chat)
    return sent.get(place) or chat.kept((Sent, name)) or sent.get(name) or _NOTHING_SENT


def what_is_new(
    chat: Context, request: Request, before: Sent, by_hook: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """An event's content: the part that needs masking, and the plain part."""
    messages, (place, name) = request.messages, _keys(chat)
    system = messages[0].text if messages and messages[0].role == "system" else None
    messages = messages if system is None else messages[1:]
    now = Sent(chat.node.id, system, messages, request.tools, by_hook)
    chat._run.sent[place] = chat._run.sent[name] = now
    chat.keep((Sent, name), now)
    kept = len(before.messages)
    if messages[:kept] != before.messages:
        pairs = zip(messages, before.messages, strict=False)
        kept = next((at for at, (a, b) in enumerate(pairs) if a != b), len(messages))
    content: dict[str, Any] = {"messages": list(messages[kept:])}
    plain: dict[str, Any] = {"base": before.node_id or None, "kept": kept}
    if system != before.system:
        content["system"] = system
    if now.tools != before.tools:
        plain["tools"] = [tool.name for tool in now.tools]
        specs = ", ".join([tool.translated(_written) for tool in now.tools])
        content["tool_specs"] = Fixed(f"[{specs}]")
    return content, plain


def _keys(chat: Context) -> tuple[str, str]:
    parent = chat.node.parent
    assert parent is not None
    return parent.id, f"#{parent.name}"


def _written(tool: ToolSpec) -> str:
    return to_json(attrs.asdict(tool, recurse=False))
