"""The process that builds the search index, on a copy that nobody else is using."""

from __future__ import annotations

import os
from pathlib import Path

from qdrant_edge import EdgeShard

from thena_qdrant._engine.files import sync_tree

_NICENESS = 10


def main(folder: str) -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    shard = EdgeShard.load(folder)
    shard.optimize()
    shard.flush()
    shard.close()
    sync_tree(Path(folder))
