import subprocess
import sys
from pathlib import Path


def test_every_contender_gets_the_right_answers():
    command = [sys.executable, Path(__file__).with_name("compare.py"), "60 turns", "--rounds=1"]
    header, _, row = subprocess.check_output(command, text=True).splitlines()
    assert row.startswith("| 60 turns")
    assert row.count("|") == header.count("|")


def test_the_plugins_benchmark_gets_the_right_answers():
    arguments = ["fallback", "--size=5 turns", "--rounds=1"]
    command = [sys.executable, Path(__file__).with_name("plugins.py"), *arguments]
    assert subprocess.check_output(command, text=True).splitlines()[-1].startswith("| fallback |")


def growth_rows(*arguments):
    script = Path(__file__).with_name("growth.py")
    command = [sys.executable, script, *arguments, "--passes=1", "--rounds=1"]
    rows = subprocess.check_output(command, text=True).splitlines()[2:]
    return {row.split("|")[1].strip(): list(map(float, row.split("|")[2:-1])) for row in rows}


def test_every_set_up_of_the_growth_benchmark_gets_the_right_answers():
    rows = growth_rows("--job=100 KB")
    assert rows.keys() > {"run", "the command", "mcp", "memory", "floor", "anthropic"}


def test_every_job_of_the_growth_benchmark_gets_the_right_answers():
    assert len(growth_rows("run_sync")["run_sync"]) > 9
