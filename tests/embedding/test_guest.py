"""Thena leaves the process to the application."""

import asyncio
import sys
from pathlib import Path

import pytest

MEDDLING = """
logging.basicConfig()
signal.signal(signal.SIGTERM, print)
warnings.simplefilter("ignore")
"""


@pytest.mark.parametrize(
    ("also", "changed"),
    [("", []), (MEDDLING, ["signal handlers", "log handlers", "warnings"])],
    ids=["thena", "control"],
)
async def test_no_global_changes_and_nothing_is_printed(tmp_path, model, also, changed):
    guest = await asyncio.create_subprocess_exec(
        *[sys.executable, "-Wdefault", Path(__file__).with_name("guest.py"), model.url, also],
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    printed, _ = await guest.communicate()
    assert (printed.decode().splitlines(), guest.returncode) == (changed, 0)
    assert len(model.calls) == 3 and model.embedded and any((tmp_path / "report").iterdir())
