"""Keeps a run's events for its listeners, however late they come."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from thena_core._types.trace import Event

_PARAGRAPH = "\n\n"


class Feed:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._last_reset: dict[str, int] = {}
        self._changed = asyncio.Event()
        self._closed = False

    def publish(self, event: Event) -> None:
        if event.phase == "reset":
            self._last_reset[event.node_id] = len(self._events)
        self._events.append(event)
        self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def _wait(self, seen: int) -> bool:
        """Whether there are more than `seen` events, or will never be."""
        while seen == len(self._events) and not self._closed:
            self._changed.clear()
            await self._changed.wait()
        return seen < len(self._events)

    async def events(self) -> AsyncIterator[Event]:
        seen = 0
        while seen < len(self._events) or await self._wait(seen):
            yield self._events[seen]
            seen += 1

    async def text(self) -> AsyncIterator[str]:
        seen, script = 0, _Script()
        while seen < len(self._events) or await self._wait(seen):
            event = self._events[seen]
            seen += 1
            withdrawn = event.phase == "text" and seen <= self._last_reset.get(event.node_id, 0)
            if not withdrawn and (text := script.take(event)):
                yield text


class _Script:
    """Turns events into text that reads well: one reply at a time, and nothing twice."""

    def __init__(self) -> None:
        self._in_tools: set[str] = set()
        self._waiting: dict[str, list[Event]] = {}
        self._speaker: str | None = None
        self._gap = ""
        self._shown: list[str] = []
        self._repeat = ""  # After a reset: shown text that the new attempt has yet to reach.

    def take(self, event: Event) -> str:
        node, phase = event.node_id, event.phase
        if node == self._speaker:
            if phase == "text":
                return self._say(event.content)
            if phase == "reset":
                self._repeat, self._shown = "".join(self._shown) + self._repeat, []
            return self._next_speaker() if phase == "end" else ""
        if phase == "start" and (event.kind == "tool" or event.parent_id in self._in_tools):
            self._in_tools.add(node)  # A sub-agent speaks to its caller, not to the reader.
        elif phase == "reset":
            self._waiting.pop(node, None)
        elif (phase == "text" and node not in self._in_tools) or node in self._waiting:
            if self._speaker is None:
                self._speaker = node
                return self._gap + self._say(event.content)
            self._waiting.setdefault(node, []).append(event)
        return ""

    def _say(self, delta: str) -> str:
        self._shown.append(delta)
        repeat = self._repeat
        if not repeat:
            return delta
        if repeat.startswith(delta) or delta.startswith(repeat):
            self._repeat = repeat[len(delta) :]
            return delta[len(repeat) :]
        self._repeat = ""
        return _PARAGRAPH + "".join(self._shown)

    def _next_speaker(self) -> str:
        pieces = []
        self._speaker, self._gap, self._shown, self._repeat = None, _PARAGRAPH, [], ""
        while self._waiting and self._speaker is None:
            node = next(iter(self._waiting))
            events = self._waiting.pop(node)
            deltas = [event.content for event in events if event.phase == "text"]
            pieces += [_PARAGRAPH, *deltas]
            if not any(event.phase == "end" for event in events):
                self._speaker, self._shown = node, deltas
        return "".join(pieces)
