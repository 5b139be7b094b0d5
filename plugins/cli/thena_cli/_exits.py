"""How the command ends."""

from enum import IntEnum


class ExitCode(IntEnum):
    """The last three are what a shell reports for SIGINT, SIGPIPE and SIGTERM."""

    DONE = 0
    FAILED = 1
    USAGE = 2
    STOPPED = 3
    PAUSED = 4
    INTERRUPTED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143
