import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def sized():
    """Picks the quick size, or with THENA_LOAD=full the full one."""
    return lambda quick, full: full if os.environ.get("THENA_LOAD") == "full" else quick


@pytest.fixture(scope="session")
def url():
    command = [sys.executable, Path(__file__).with_name("echo_server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
