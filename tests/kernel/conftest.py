import importlib.metadata

import pytest


@pytest.fixture(autouse=True)
def no_plugin_of_ours(monkeypatch):
    """So that these tests also pass where a plugin that is on once installed is installed."""
    installed = importlib.metadata.entry_points

    def without_ours():
        every = (*installed(group="thena"), *installed(group="thena.auto"))
        others = (entry for entry in every if not entry.module.startswith("thena_"))
        return importlib.metadata.EntryPoints(others)

    monkeypatch.setattr(importlib.metadata, "entry_points", without_ours)
