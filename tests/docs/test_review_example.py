"""The review example, with all the observing plugins on and a script in place of the model."""

import json
import runpy
from pathlib import Path

from thena_core.testing import ScriptedProvider, tool_call

EXAMPLE = Path(__file__).parents[2] / "docs/examples/review/review.py"


def test_the_review_reaches_a_verdict_and_nothing_secret_is_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    key = "ghp_" + "aB3" * 12
    Path("private-project").mkdir()
    Path("private-project/pay.py").write_text(f'TOKEN = "{key}"\nshare = 1 / 0\n')
    Path("outside.py").write_text("not under review")
    model = ScriptedProvider(
        tool_call("list_files"),
        '{"files": ["pay.py"], "focus": "Arithmetic."}',
        [tool_call("read_file", path="pay.py"), tool_call("read_file", path="../outside.py")],
        '[{"line": 2, "fault": "divides by zero"}]',
        "All is well.",
        '{"review_is_sound": false, "objections": ["Line 2 is lost."], "code_is_ready": false}',
        "pay.py:2 divides by zero.\x1b[2J",
        '{"review_is_sound": true, "objections": [], "code_is_ready": false}',
    )
    assert runpy.run_path(str(EXAMPLE))["main"]("private-project", model) == 1

    printed = capsys.readouterr()
    assert printed.out == "pay.py:2 divides by zero.\\u001b[2J\nNot approved.\n"
    inside, outside = model.requests[3].messages[-2:]
    assert key in inside.text
    assert outside.is_error
    assert "divides by zero" in model.requests[4].messages[-1].text
    assert "Line 2 is lost." in model.requests[6].messages[-1].text

    assert "inspector" in printed.err
    (stored,) = Path("report").glob("*/report.json")
    assert "share = 1 / 0" in json.dumps(json.loads(stored.read_text(encoding="utf-8")))
    files = [file for file in Path("report").rglob("*") if file.is_file()]
    shown = printed.err + "".join(file.read_text(encoding="utf-8") for file in files)
    assert key not in shown
    assert "private-project" not in shown
