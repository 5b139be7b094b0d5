import socket
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_thena_and_the_floor_pass_the_checks_of_every_row():
    options = ["--here", "--rounds=1", "--seconds=0", "--contenders", "floor", "thena"]
    output = subprocess.check_output([sys.executable, HERE / "compare.py", *options], text=True)
    rows = [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")]
    assert [row[0] for row in rows[2:]] == ["floor", "Thena"]
    for row in rows[2:]:
        assert [cell.split()[1] for cell in row[1:]] == ["ms", "ms", "ms", "ms", "KB"]


@pytest.mark.parametrize("attempt", ["socket().connect(other)", "getaddrinfo(*other)"])
def test_a_contender_that_reaches_for_another_server_is_ended(attempt):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        code = f"""
import fence, socket
one, other = {one.getsockname()}, {other.getsockname()}
fence.allow_only(one)
socket.create_connection(one).close()
print("allowed", flush=True)
socket.{attempt}
"""
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=HERE, capture_output=True, text=True
        )
    assert (done.returncode, done.stdout) == (3, "allowed\n")
    assert "is not the stand-in server" in done.stderr
