"""The graph of each run in a browser, while it runs."""

from thena_live._plugin import Live

__all__ = ["Live"]
