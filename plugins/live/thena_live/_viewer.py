"""What one page has been sent, and so what it lacks."""

from __future__ import annotations

import time
from typing import Any

import attrs

from thena_live._graph import Graph
from thena_live._store import Store

# An update stops growing at this weight, which is about 400 nodes or 500 kB.
_UPDATE_WEIGHT = 500_000
_NODE_WEIGHT = 1_000


@attrs.define
class _Sent:
    version: int = 0
    nodes: dict[int, int] = attrs.Factory(dict)  # The version of each, by number.


class Viewer:
    """Updates are made from the present state, so a page that was away gets no backlog."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sent: dict[int, _Sent] = {}
        self._room = 0

    def update(self) -> dict[str, Any]:
        """The changes, newest run first. `more` says that they did not all fit."""
        store, runs = self._store, []
        with store.lock:
            graphs, forgotten = dict(store.graphs), store.forgotten
        self._sent = {key: self._sent.get(key) or _Sent() for key in graphs}
        self._room = _UPDATE_WEIGHT
        for key, graph in reversed(graphs.items()):
            if self._room > 0 and graph.version != self._sent[key].version:
                with store.lock:
                    runs.append({"key": key, **self._changes(graph, self._sent[key])})
        return {
            "store": store.id,
            "now": time.time(),
            "kept": list(graphs),
            "forgotten": forgotten,
            "runs": runs,
            "more": self._room <= 0,
        }

    def _changes(self, graph: Graph, sent: _Sent) -> dict[str, Any]:
        fresh, nodes = not sent.nodes, []
        gone = list(sent.nodes.keys() - graph.nodes.keys())
        for number in gone:
            del sent.nodes[number]
        for number, node in graph.nodes.items():  # A parent comes before its children.
            if sent.nodes.get(number) != node.version:
                if self._room <= 0:
                    break
                self._room -= _NODE_WEIGHT + node.weight
                sent.nodes[number] = node.version
                nodes.append(node.snapshot())
        else:
            sent.version = graph.version
        return {
            "id": graph.run_id,
            "fresh": fresh,
            "usage": graph.usage(),
            "dropped": graph.started - len(graph.nodes),
            "nodes": nodes,
            "gone": gone,
        }
