"""Observers on a disk that is really full, and observers that are broken."""

import subprocess
import sys

import pytest
from kit import add, agent, plugin, run

from thena_core.testing import tool_call

PROGRAM = """
import json, pathlib
from thena_core import Thena
from thena_log import Log

with open("log.jsonl", "w") as log:
    observers = {"report": True, "log": Log(format="json", stream=log)}
    with Thena(lambda ctx: ctx.prompt * 999, **observers) as app:
        outputs = [app.run_sync(f"run {n} ").output for n in range(40)]
    pathlib.Path("filler").unlink()
assert outputs == [f"run {n} " * 999 for n in range(40)]
print(len([json.loads(path.read_bytes()) for path in pathlib.Path().glob("report/*/report.json")]))
"""


@pytest.mark.servers
def test_a_full_disk_costs_no_run_its_result(tmp_path):
    # A small file system, in a mount namespace of the test's own.
    script = 'mount -t tmpfs -o size=700k none "$1" && cd "$1" && head -c 300k /dev/zero >filler'
    command = ["unshare", "-rm", "sh", "-c", f'{script} && "$2" -c "$3"', "-"]
    done = subprocess.run(
        [*command, tmp_path, sys.executable, PROGRAM], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "No space left" in done.stderr and 0 < int(done.stdout) < 40


@pytest.mark.parametrize("hook", ["thena_event", "thena_report", "thena_redact"])
@pytest.mark.parametrize("error", [ValueError, MemoryError, RecursionError, BrokenPipeError])
async def test_a_broken_observer_costs_no_run_its_result(hook, error, tmp_path, caplog):
    def broken():
        raise error

    helper = agent(tool_call("add", a=1, b=2), "3", tools=[add])
    result = await run(helper, plugins=[plugin(**{hook: broken})], report={"dir": tmp_path})
    assert result.output == "3" and error.__name__ in caplog.text
    assert list(tmp_path.glob("*/index.html"))
