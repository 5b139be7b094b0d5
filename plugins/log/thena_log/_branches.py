"""Keeps track of the open nodes, to say where in its run's tree an event belongs."""

from __future__ import annotations

import attrs

from thena_core import Event


@attrs.define(eq=False)
class Place:
    label: str
    parent: Place | None
    depth: int
    fans_out: bool
    is_branch: bool
    """Whether indentation alone cannot tell its children from those of another node."""
    open_children: set[Place] = attrs.Factory(set)
    last_said: object = None
    """What its latest child ended with, which it need not say again."""

    def branch(self) -> str:
        """The branches that lead here, such as `"reviewer#2 » search » "`."""
        path, above = "", self.parent
        while above:
            if above.is_branch:
                path = f"{above.label} » {path}"
            above = above.parent
        return path


class Branches:
    """Holds nothing of a node once it has ended, nor of a run once its root has."""

    def __init__(self) -> None:
        self._runs: dict[str, dict[str | None, Place]] = {}

    def locate(self, event: Event) -> Place:
        places = self._runs.get(event.run_id, {})
        if event.phase == "start":
            place = places[event.node_id] = _new_place(event, places.get(event.parent_id))
            self._runs[event.run_id] = places
            return place
        place = places.get(event.node_id) or _new_place(event, None)
        if event.phase == "end":
            places.pop(event.node_id, None)
            if place.parent:
                place.parent.open_children.discard(place)
            # A task that a step never awaited may have no end.
            if event.parent_id is None or not places:
                self._runs.pop(event.run_id, None)
        return place


def _new_place(event: Event, parent: Place | None) -> Place:
    fans_out = event.kind == "parallel"
    if parent is None:
        # On one agent, the log sees nothing of what runs beside it, so it gives the whole path.
        return Place(event.node_id, None, 0, fans_out, event.parent_id is not None)
    label, siblings = event.node_id.rpartition("/")[2], parent.open_children
    place = Place(label, parent, parent.depth + 1, fans_out, parent.fans_out or bool(siblings))
    if len(siblings) == 1:  # Any more were marked when the second of them began.
        next(iter(siblings)).is_branch = True
    siblings.add(place)
    return place
