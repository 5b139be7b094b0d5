"""Lets an agent that comes again in a run, as in a loop, go on from what was measured before."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from thena_core import Message, Node
from thena_window._view import View


class Rounds:
    """While a step lasts, it keeps a view for each agent below it. So branches have their own."""

    def __init__(self) -> None:
        self._views: WeakKeyDictionary[Node, dict[str | None, View]] = WeakKeyDictionary()

    def view_for(self, chat: Node, messages: tuple[Message, ...], blank: View) -> View:
        """For a task that begins with `messages`. It gives the same cuts as `blank` would."""
        above, agent = [self._views.setdefault(step, {}) for step in _above(chat)], blank.agent
        nearest = next((views[agent] for views in above if agent in views), None)
        past = nearest.copy() if nearest and nearest.has_the_past_of(messages) else blank
        # The last may be the agent's own "Continue.", before which `parallel` puts other outputs.
        past.follow(messages[:-1])
        for views in above:
            views[agent] = past
        return past.copy()


def _above(node: Node) -> Iterator[Node]:
    """Nearest first. An agent has one task, and what a tool asks is a conversation of its own."""
    while node.parent and node.kind != "tool":
        node = node.parent
        if node.kind != "agent":
            yield node
