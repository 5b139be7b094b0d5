import socket

from thena_journal import Journal, JournalError

# The driver is there if it gets as far as being refused.
with socket.socket() as closed:
    closed.bind(("127.0.0.1", 0))
    try:
        Journal(f"postgresql://127.0.0.1:{closed.getsockname()[1]}/shop").runs()
    except JournalError as error:
        assert "refused" in str(error), error
    else:
        raise AssertionError("Nothing listens there.")
