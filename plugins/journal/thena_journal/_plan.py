"""What an attempt takes from the record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from thena_journal._owners import Stamped
from thena_journal._record import Noted


class Plan:
    def __init__(self, root: Noted | None, restores: Callable[[Noted], bool]) -> None:
        self._restores = restores
        self.restoring: set[Noted] = set()
        # The starts and ends that must come again in order.
        self.moments: list[int] = []
        # For each object, its changes and the restored nodes that they were made in.
        self.changes = defaultdict[str, list[tuple[Stamped, Noted]]](list)
        if root:
            self._add(root)

    def _add(self, noted: Noted) -> None:
        if not (noted.end and self._restores(noted)):
            self.moments += [noted.at] if noted.has_work else []
            for child in noted.children:
                self._add(child)
            return
        self.moments += [noted.at, noted.end["at"]]
        self.restoring.add(noted)
        for inner in noted.walk():
            # What earlier attempts changed was put into the `end` of the node that restored it.
            if inner.end and inner.attempt == noted.attempt:
                for change in inner.end.get("changes", ()):
                    self.changes[change[1]].append((change, noted))
