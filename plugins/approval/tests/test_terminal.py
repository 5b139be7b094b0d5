"""In processes of their own, and at a terminal."""

import json
import re
import signal
import subprocess
import sys

import pexpect
import pytest

APP = """
from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider, tool_call

def act(what: str) -> str:
    with open("acts", "a") as file:
        file.write(what + " ")
    return what + " done"

def look() -> str:
    return act("look")

def reply(request):
    results = [each.text for each in request.messages if each.role == "tool"]
    return " | ".join(results) or [tool_call("look"), *(tool_call("act", what=w) for w in "ab")]

agent = Agent("support", provider=ScriptedProvider(reply, reply), tools=[act, look])
app = Thena(agent, approval=["act"])
if __name__ == "__main__":
    print(app.run_sync("Go.", approval={"ask": input}).output)
"""
RUN, JOURNAL = ["-m", "thena_cli", "run", "a.py:app"], ["--set", "journal=true"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text(APP)
    monkeypatch.chdir(tmp_path)


def terminal(*arguments):
    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return pexpect.spawn(
        sys.executable, list(arguments), encoding="utf-8", timeout=60, preexec_fn=interruptible
    )


def thena(*arguments):
    command = [sys.executable, *RUN, *arguments]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=60)


def answer(screen, prompt, *lines):
    for what, line in zip("ab", lines, strict=True):
        screen.expect_exact(prompt)
        assert re.findall(r'^(?:\? )?act {"what": "(.)"', screen.before, re.M) == [what]
        screen.sendline(line)
    return screen.read()


def acts(folder):
    return sorted((folder / "acts").read_text().split())


@pytest.mark.parametrize(
    ("arguments", "prompt"), [([*RUN, "Go."], "Enter to pause: "), (["a.py"], "to refuse: ")]
)
def test_the_person_at_the_terminal_decides(tmp_path, arguments, prompt):
    with terminal(*arguments) as screen:
        said = answer(screen, prompt, "Not today.", "y")
        assert screen.wait() == 0
    assert "The reason: Not today. | b done" in said and acts(tmp_path) == ["b", "look"]


def test_ctrl_c_ends_a_script_that_waits_in_input():
    with terminal("a.py") as screen:
        screen.expect_exact("to refuse: ")
        screen.sendintr()
        said = screen.read()
    assert "KeyboardInterrupt" in said and "Fatal" not in said


def test_a_question_left_open_at_the_terminal_is_answered_by_another_process(tmp_path):
    with terminal(*RUN, "Go.", *JOURNAL, "--run-id", "r") as screen:
        assert "Paused" in answer(screen, "Enter to pause: ", "y", "")
        assert screen.wait() == 4
    [pending] = json.loads(thena(*JOURNAL, "--run-id", "r", "--json").stdout)["pending"]
    ended = thena(*JOURNAL, "--run-id", "r", "--answer", f"{pending['id']}=true")
    assert ended.stdout.strip() == "look done | a done | b done", ended.stderr
    assert acts(tmp_path) == ["a", "b", "look"]


def test_an_answer_without_a_journal_is_an_error(tmp_path):
    paused = json.loads(thena("Go.", "--json").stdout)
    ended = thena("--run-id", paused["run_id"], "--answer", f"{paused['pending'][0]['id']}=true")
    assert ended.returncode not in (0, 4) and "journal=True" in ended.stderr
    assert acts(tmp_path) == ["look"]
