"""Keeps a run's events for its listeners, however late they come."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from thena_core._types.trace import Event, Node, Phase, event_at

_PARAGRAPH = "\n\n"


class Feed:
    """Most listeners want only the text, so an `Event` is made when one asks for it."""

    def __init__(self) -> None:
        self._items: list[tuple[Node, Phase, Any, float]] = []
        self._last_reset: dict[str, int] = {}
        self._speakers: set[str] = set()
        # Apart, so that a listener of text sleeps through tool turns.
        self._new_event, self._new_text = asyncio.Event(), asyncio.Event()
        self._closed = False

    def publish(self, node: Node, phase: Phase, body: object) -> None:
        """`body` is a delta of text, an event, or a function that makes one."""
        if phase == "text":
            self._speakers.add(node.id)
        elif phase == "reset":
            self._last_reset[node.id] = len(self._items)
        self._items.append((node, phase, body, time.time()))
        self._new_event.set()
        if node.id in self._speakers:
            self._new_text.set()

    def close(self) -> None:
        self._closed = True
        self._new_event.set()
        self._new_text.set()

    async def _wait(self, seen: int, news: asyncio.Event) -> bool:
        """Whether there are more than `seen` events, or will never be."""
        while seen == len(self._items) and not self._closed:
            news.clear()
            await news.wait()
        return seen < len(self._items)

    async def events(self, run_id: str) -> AsyncIterator[Event]:
        seen = 0
        while seen < len(self._items) or await self._wait(seen, self._new_event):
            node, phase, body, moment = self._items[seen]
            if callable(body):
                self._items[seen] = node, phase, (body := body()), moment
            elif type(body) is not Event:
                body = event_at(run_id, node, phase, moment, {"notes": {}, "content": body})
            yield body
            seen += 1

    async def text(self) -> AsyncIterator[str]:
        seen, script = 0, _Script()
        while seen < len(self._items) or await self._wait(seen, self._new_text):
            node, phase, delta, _ = self._items[seen]
            seen += 1
            withdrawn = phase == "text" and seen <= self._last_reset.get(node.id, 0)
            if not withdrawn and (text := script.take(node, phase, delta)):
                yield text


class _Script:
    """Turns events into text that reads well: one reply at a time, and nothing twice."""

    def __init__(self) -> None:
        self._in_tools: set[str] = set()
        self._waiting: dict[str, list[str]] = {}
        self._ended: set[str] = set()
        self._speaker: str | None = None
        self._gap = ""
        self._shown: list[str] = []
        self._repeat = ""  # After a reset: shown text that the new attempt has yet to reach.

    def take(self, at: Node, phase: Phase, delta: str) -> str:
        node = at.id
        if node == self._speaker:
            if phase == "text":
                return self._say(delta)
            if phase == "reset":
                self._repeat, self._shown = "".join(self._shown) + self._repeat, []
            return self._next_speaker() if phase == "end" else ""
        if phase == "start":
            if at.kind == "tool" or (at.parent and at.parent.id in self._in_tools):
                self._in_tools.add(node)  # A sub-agent speaks to its caller, not to the reader.
        elif phase == "reset":
            self._waiting.pop(node, None)
        elif phase == "end" and node in self._waiting:
            self._ended.add(node)
        elif phase == "text" and node not in self._in_tools:
            if self._speaker is None:
                self._speaker = node
                return self._gap + self._say(delta)
            self._waiting.setdefault(node, []).append(delta)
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
            deltas = self._waiting.pop(node)
            pieces += [_PARAGRAPH, *deltas]
            if node not in self._ended:
                self._speaker, self._shown = node, deltas
        return "".join(pieces)
