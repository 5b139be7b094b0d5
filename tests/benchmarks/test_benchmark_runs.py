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
