"""The leaves of the tree: one model call, and one tool call."""
