"""A run as it happens: a tree on the console, JSON lines, or your own logger or function."""

from thena_log._plugin import Log

__all__ = ["Log"]
