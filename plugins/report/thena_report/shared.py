"""For a plugin whose own page shows nodes with the report's look and detail panel."""

from thena_report._document import encode, fold, new_node
from thena_report._pages import render

__all__ = ["encode", "fold", "new_node", "render"]
