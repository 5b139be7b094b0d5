"""The runs that are kept, and which of them an event belongs to."""

from __future__ import annotations

import os
import threading
from contextvars import ContextVar

from thena_core import Event
from thena_live._graph import Graph


class Store:
    """Runs write to it from their loops, and the server reads it from its own, under `lock`."""

    def __init__(self, max_runs: int) -> None:
        self.id = os.urandom(8).hex()
        self.lock = threading.Lock()
        self.graphs: dict[int, Graph] = {}
        self.forgotten = 0
        self._max_runs = max_runs
        # Two runs can have one id, even at once. Their tasks tell them apart: a run's tasks
        # inherit the id, the path of the top node and the key that its first event left here.
        self._begun = ContextVar("thena_live.begun", default=("", "", 0))

    def add(self, event: Event) -> None:
        with self.lock:
            if graph := self._graph_for(event):
                graph.add(event)

    def _graph_for(self, event: Event) -> Graph | None:
        starts = event.phase == "start"
        if starts and event.parent_id is None:
            return self._begin(event)
        run_id, top, key = self._begun.get()
        if run_id == event.run_id and f"{event.node_id}/".startswith(top):
            return self.graphs.get(key)
        for graph in reversed(self.graphs.values()):  # From a thread or task that is not the run's.
            if graph.expects(event):
                return graph
        # A plugin that is on an agent sees only that agent.
        return self._begin(event) if starts and event.kind == "agent" else None

    def _begin(self, event: Event) -> Graph:
        key = self.forgotten + len(self.graphs) + 1
        if len(self.graphs) >= self._max_runs:
            ended = (old for old, graph in self.graphs.items() if graph.ended)
            del self.graphs[next(ended, next(iter(self.graphs)))]
            self.forgotten += 1
        self._begun.set((event.run_id, f"{event.node_id}/", key))
        graph = self.graphs[key] = Graph(event.run_id)
        return graph
