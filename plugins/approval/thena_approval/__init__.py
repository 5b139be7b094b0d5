"""A person decides on a tool call before it runs."""

from thena_approval._asking import Question
from thena_approval._plugin import Approval

__all__ = ["Approval", "Question"]
