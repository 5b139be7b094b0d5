"""Records runs, so that they can be resumed, answered hours later, and replayed.

To read it, start with `_record.py`, which is what is stored. `_hooks.py` then puts each node
through `_session.py`, which restores it or else runs and records it.
"""

from thena_journal._errors import JournalError, MismatchError
from thena_journal._export import export
from thena_journal._plugin import Journal, RunInfo
from thena_journal._replay import Replay

__all__ = ["Journal", "JournalError", "MismatchError", "Replay", "RunInfo", "export"]
