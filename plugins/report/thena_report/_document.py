"""The format of `report.json`."""

from __future__ import annotations

import json
from typing import Any

import orjson

from thena_core import Event, Trace

VERSION = 1

Part = dict[str, Any]

_END = b"\n]}\n"


def part_of(trace: Trace, *, content: bool) -> Part:
    """Made from the events: a `Span` keeps only the last of repeated notes and prompts."""
    nodes: dict[str, dict[str, Any]] = {}
    prompts: list[dict[str, Any]] = []
    for event in trace.events:
        node = nodes.get(event.node_id) or nodes.setdefault(event.node_id, new_node(event))
        fold(event, node, prompts, content=content)
    return {"nodes": list(nodes.values()), "prompts": prompts}


def fold(
    event: Event, node: dict[str, Any], prompts: list[dict[str, Any]], *, content: bool = True
) -> None:
    """Add what `event` says to its node or, if that is a chat's prompt, to `prompts`."""
    if event.phase == "end":
        node["duration"], node["status"] = event.duration, event.status
        node["usage"] = event.usage and dict(vars(event.usage))
    if content and event.notes:
        node["notes"].append({"time": event.time, "values": event.notes})
    if content and event.content:
        if event.kind == "chat" and event.phase != "end":
            prompts.append({"node": event.node_id, "time": event.time, **event.content})
        else:
            node["content"].update(event.content)


def new_node(event: Event) -> dict[str, Any]:
    """The node that `event` is the first of, as `report.json` has it."""
    return {
        "id": event.node_id,
        "parent": event.parent_id,
        "kind": event.kind,
        "name": event.name,
        "time": event.time,
        "duration": None,
        "status": "cancelled",  # A task that nobody awaited never ends.
        "usage": None,
        "content": {},
        "notes": [],
    }


def document(run_id: str, parts: bytes) -> bytes:
    """`parts` are encoded already, so that adding one does not parse the others."""
    return b"".join((_start(run_id), parts, _END))


def parts_in(file: bytes, run_id: str) -> bytes | None:
    """The encoded parts in a file that holds this run's document, alone or inside a page."""
    _, _, rest = file.partition(_start(run_id))
    parts, end, _ = rest.partition(_END)
    return parts if end else None


def _start(run_id: str) -> bytes:
    return b'{"version":%d,"run_id":%b,"parts":[\n' % (VERSION, encode(run_id))


def encode(value: object) -> bytes:
    """Strict JSON on one line, with no `<`, so that it can stand in a page as it is."""
    try:
        written = orjson.dumps(value)
    except TypeError:  # An integer beyond 64 bits, or a lone surrogate.
        written = json.dumps(value, separators=(",", ":")).encode()
    return written.replace(b"<", b"\\u003c")
