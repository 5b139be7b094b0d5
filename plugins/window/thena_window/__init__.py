"""Keeps what a model is sent within bounds, and leaves the stored history whole."""

from thena_window._window import Window

__all__ = ["Window"]
