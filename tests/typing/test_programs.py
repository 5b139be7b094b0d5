"""Both strict checkers fault the lines that end in `# wrong`, and no others."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.typing, pytest.mark.timeout(600)]

PROGRAMS = sorted(Path(__file__).parent.glob("programs/*.py"))
EXAMPLES = sorted(Path(__file__).parents[2].glob("docs/examples/thena-*/thena_*/*.py"))


def check(folder, *command):
    done = subprocess.run(
        [sys.executable, "-m", *command, *PROGRAMS, *EXAMPLES],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def mypy(folder):
    lines = check(folder, "mypy", "--strict", "--output=json").splitlines()
    faults = [each for each in map(json.loads, lines) if each["severity"] == "error"]
    return {(Path(each["file"]), each["line"]): each["message"] for each in faults}


def pyright(folder):
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    # pyright[nodejs] brings the checker and Node.js. With --outputjson it looks for no update.
    report = check(folder, "pyright", "--outputjson", "--pythonpath", sys.executable)
    return {
        (Path(each["file"]), each["range"]["start"]["line"] + 1): each["message"]
        for each in json.loads(report)["generalDiagnostics"]
    }


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_only_the_wrong_lines_are_faulted(checker, tmp_path):
    wrong = {
        (program, number): line
        for program in PROGRAMS
        for number, line in enumerate(program.read_text(encoding="utf-8").splitlines(), 1)
        if line.endswith("# wrong")
    }
    faulted = checker(tmp_path)
    assert {place: faulted[place] for place in faulted.keys() - wrong.keys()} == {}
    assert {place: wrong[place] for place in wrong.keys() - faulted.keys()} == {}
