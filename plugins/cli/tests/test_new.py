"""`thena new`."""

import sys

import pytest

PYTEST = [sys.executable, "-P", "-m", "pytest", "-q", "-W", "error"]
MADE = [("agent", "json", "."), ("project", "my-bot", "my-bot"), ("plugin", "class", "thena-class")]


@pytest.mark.parametrize(("kind", "name", "folder"), MADE)
def test_what_is_written_passes_its_test_with_plain_pytest(thena, kind, name, folder):
    assert thena("new", kind, name)[0] == 0
    thena.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    code, out, _ = thena(command=PYTEST, cwd=thena.folder / folder)
    assert code == 0, out
    assert "1 passed" in out
    for file in (
        thena.folder.glob("agent_json.py") if kind == "agent" else thena.folder.glob("*/app.py")
    ):
        assert thena("run", str(file), "Hello")[1].startswith("I have no model yet.")


@pytest.mark.typing
@pytest.mark.parametrize(("kind", "name", "folder"), MADE)
def test_what_is_written_passes_ruff_and_strict_mypy(thena, kind, name, folder):
    thena("new", kind, name)
    for check in ("ruff check --extend-select I", "ruff format --check", "mypy --strict ."):
        command = [sys.executable, "-m", *check.split()]
        code, out, _ = thena(command=command, cwd=thena.folder / folder)
        assert code == 0, out


@pytest.mark.parametrize(
    ("kind", "name", "said"),
    [
        ("agent", "My-Bot", "exist already: test_my_bot.py."),
        ("project", "../x", "cannot be a name"),
        ("plugin", "state", "Choose another."),
    ],
)
def test_a_refusal_writes_nothing(thena, kind, name, said):
    thena.write("test_my_bot.py", "mine")
    code, _, err = thena("new", kind, name)
    assert code == 2
    assert said in err
    assert [(each.name, each.read_text()) for each in thena.folder.iterdir()] == [
        ("test_my_bot.py", "mine")
    ]
