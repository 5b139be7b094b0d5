"""Thena's vector memory on Qdrant: embedded and on disk, or on a server."""

from thena_qdrant._plugin import Qdrant

__all__ = ["Qdrant"]
