"""What other distributions bring: plugins to list, and subcommands."""

import json
import sys

COMMAND = """
import click
from thena_cli import Session, with_session

@click.command()
@click.argument("target")
@with_session
def twice(session: Session, target: str) -> int:
    "Run it twice."
    app = session.load(target)
    session.run(app, "one")
    session.write(" and ")
    return session.run(app, "two", state=session.state)
"""
PLUGINS = """
import dataclasses
from thena_core import hookimpl
print("imported")

@dataclasses.dataclass(eq=False)
class Good:
    size: int
    api_key: str = "blue-whale-4242"
    tags: list[str] = dataclasses.field(default_factory=list)
    @hookimpl
    def thena_event(self, event): ...

class Misspelt:
    @hookimpl
    def thena_promt(self, prompt): ...
"""


def test_each_broken_plugin_is_shown_with_its_cause_beside_the_others(thena):
    entries = "good = kit:Good\ntypo = kit:Misspelt\nfunction = kit:hookimpl\ntwin = kit:Good"
    thena.install("kit", f"[thena]\n{entries}", PLUGINS)
    thena.install("quits", "[thena.auto]\nquits = quits:X\ntwin = kit:Good", "raise SystemExit(7)")
    thena.install("needy", "[thena]\nneedy = needy:X", "import no_such_module")
    code, out, _ = thena("plugins", "--json")
    found = {each["name"]: each for each in json.loads(out)["plugins"]}
    assert code == 0
    assert found["good"] == {
        "name": "good",
        "distribution": "kit",
        "version": "1.2",
        "automatic": False,
        "hooks": ["thena_event"],
        "settings": [
            {"name": "size", "type": "int", "required": True, "default": None},
            {"name": "api_key", "type": "str", "required": False, "default": "<hidden>"},
            {"name": "tags", "type": "list[str]", "required": False, "default": []},
        ],
        "error": None,
    }
    assert "Did you mean 'thena_prompt'?" in found["typo"]["error"]
    assert found["function"]["error"] == "kit:hookimpl is not a class"
    assert "claimed by kit and quits" in found["twin"]["error"]
    assert found["quits"]["error"] == "SystemExit: 7"
    text = thena("plugins")[1]
    assert "needy (needy 1.2)\n  BROKEN: ModuleNotFoundError: No module named" in text
    assert "  mode: Literal['stop', 'raise'] = \"stop\"" in text


def test_a_subcommand_runs_as_thena_run_does_and_a_broken_one_harms_nothing(thena):
    thena.install("more", "[thena.commands]\ntwice = more:twice", COMMAND)
    thena.install("bad", "[thena.commands]\nbad = bad:bad\nrun = bad:bad", "1 / 0")
    thena.app('agent = Agent("agent", provider=echo)')
    assert thena("twice", "a.py", "-q") == (0, "one and one|one|two", "")
    assert thena("twice", "b.py") == (2, "", "thena: There is no file b.py.\n")
    line = "thena: The command 'bad' of bad is broken: ZeroDivisionError: division by zero\n"
    assert thena("bad") == (1, "", line)

    watched = [sys.executable, "-X", "importtime", "-m", "thena_cli"]
    code, out, err = thena("--help", command=watched)
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert code == 0
    assert "Added by more." in out
    assert "click" in imported
    assert not imported & {"thena_core", "asyncio", "attrs"}


def test_a_broken_plugin_that_is_on_once_installed_can_be_switched_off(thena):
    thena.install("needy", "[thena.auto]\nneedy = needy:X", "import no_such_module")
    thena.app('agent = Agent("agent", provider=echo)')
    assert thena("run", "a.py", "Hi", "-q", "--set", "needy=false") == (0, "Hi", "")
