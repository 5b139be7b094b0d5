import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.append(str(Path(__file__).parent))

from mcp_kit import HERE, Journal


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


@pytest.fixture(scope="session")
def http_server(tmp_path_factory):
    path = tmp_path_factory.mktemp("mcp") / "journal"
    command = [sys.executable, HERE / "sdk_server.py", path, "http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}", path
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture
def web(http_server):
    return SimpleNamespace(url=http_server[0], journal=Journal(http_server[1]))
