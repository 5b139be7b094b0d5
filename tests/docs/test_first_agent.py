"""The commands of the first page, after its install line, which the packaging tests check."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/first-agent.md"


@pytest.mark.model
def test_the_commands_run_as_printed(tmp_path):
    _, *blocks = re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", "".join(blocks)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "1 passed" in done.stdout and "59" in done.stdout
    assert list(tmp_path.glob("my-bot/report/*/index.html"))
