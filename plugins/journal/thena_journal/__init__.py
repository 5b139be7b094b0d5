"""Records runs, so that they can be resumed, answered hours later, and replayed."""

from thena_journal._errors import JournalError, MismatchError
from thena_journal._export import export
from thena_journal._plugin import Journal, RunInfo
from thena_journal._replay import Replay

__all__ = ["Journal", "JournalError", "MismatchError", "Replay", "RunInfo", "export"]
