"""What can go wrong."""

from thena_core import ThenaError


class JournalError(ThenaError):
    """The journal could not be read or written. The run can be resumed once it can."""


class MismatchError(ThenaError):
    """The run is not doing what was recorded. `node` is the id of the first place that differs."""

    node: str


def mismatch(node: str, message: str) -> MismatchError:
    error = MismatchError(message)
    error.node = node
    return error
