"""Whole programs: what they print, and how they end."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.model

HELLO = Path(__file__).parents[3] / "docs" / "examples" / "hello.py"
START = """
import asyncio, os, subprocess, sys
from thena_core import Agent, Sampling, Thena
app = Thena(Agent("a", provider="local:" + sys.argv[1], sampling=Sampling(temperature=0)))
"""


def python(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "RUST_LOG"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], text=True, env=environment, **pipes)


def test_hello_calls_its_tool_prints_the_tree_and_writes_a_report(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with python(HELLO) as program:
        out, err = program.communicate()
    question, answer, report = out.splitlines()
    assert (program.returncode, question.split()[0]) == (0, "Question:")
    assert "Sunday" in answer
    assert "result: Sunday" in err
    assert len({line.split()[0] for line in err.splitlines()}) == 1  # The tree, and no engine log.
    assert "Sunday" in Path(report.split()[1]).read_text(encoding="utf-8")


def test_an_app_that_is_never_closed_works_on_several_loops_and_exits(small):
    code = """
asked = "What is the capital of France?"
for result in asyncio.run(app.run(asked)), asyncio.run(app.run(asked)), app.run_sync(asked):
    print("Paris" in result.output, flush=True)
subprocess.run([sys.executable, "-c", "import os; print(os.environ.get('RUST_LOG'))"])
"""
    with python("-W", "error", "-c", START + code, small) as program:
        assert program.communicate() == ("True\nTrue\nTrue\nNone\n", "")
    assert program.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_the_program(small):
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
endless = Sampling(max_tokens=8000, extra={"ignore_eos": True})
app = Thena(Agent("a", provider="local:" + sys.argv[1], sampling=endless))
async def main():
    async for _ in app.start("Tell me a story.").text():
        print("writing", flush=True)
try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(3)
"""
    with python("-W", "error", "-c", START + code, small) as program:
        try:
            assert program.stdout.readline() == "writing\n"
            program.send_signal(signal.SIGINT)
            _, err = program.communicate(timeout=60)
        finally:
            program.kill()
    assert (program.returncode, err) == (3, "")
