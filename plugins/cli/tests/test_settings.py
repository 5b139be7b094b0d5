"""`--set`, `--set-env` and the other options that reach plugins."""

import json
import signal
import urllib.request

import pytest

PLUGIN = """
import pathlib, typing, attrs
from thena_core import Price, hookimpl
from thena_core.testing import ScriptedProvider

@attrs.frozen(eq=False)
class Knobs:
    on: bool = False
    count: int = 0
    code: str = ""
    word: str = ""
    key: str = attrs.field(default="", validator=attrs.validators.matches_re("[^!]*"))
    folder: pathlib.Path | None = None
    tags: list[str] = attrs.Factory(list)
    price: Price | None = None
    extra: dict[str, typing.Any] = attrs.Factory(dict)

    @hookimpl
    def thena_provider(self, name, model):
        return ScriptedProvider(RuntimeError(f"{model} refused {self.key}"))
"""


@pytest.fixture(autouse=True)
def knobs(thena):
    thena.install("knobs", "[thena]\nknobs = knobs:Knobs", PLUGIN)
    thena.app("""
        from knobs import Knobs
        async def show(ctx):
            return ctx.plugin(Knobs)
        app = Thena(show, plugins=[Knobs(price=Price(input=5, output=9), extra={"kept": 1})])
        agent = Agent("agent", provider=echo)
    """)


def test_values_arrive_as_the_plugin_declares_them_and_keep_their_neighbours(thena):
    thena.env["NUMBER"] = "12345"
    written = """on=true count=20 code=007 word=true folder=2024 tags=["a","b=c"] price.input=1
        extra.top_k=20 extra.version=1.10 extra.text="20" extra.deep.off=false"""
    flags = [f"--set=knobs.{each}" for each in written.split()]
    _, out, _ = thena("run", "a.py", *flags, "--set=knobs=true", "--set-env=knobs.extra.pin=NUMBER")
    extra = {"kept": 1, "top_k": 20, "version": "1.10", "text": "20", "pin": "12345"}
    shown = json.loads(out)
    assert shown.pop("price").items() >= {"input": 1, "output": 9}.items()
    assert shown == {
        "on": True,
        "count": 20,
        "code": "007",
        "word": "true",
        "key": "",
        "folder": "2024",
        "tags": ["a", "b=c"],
        "extra": extra | {"deep": {"off": False}},
    }


def test_a_secret_from_the_environment_is_in_no_output_error_log_or_report(thena):
    thena.env |= {"GOOD": "blue whale", "BAD": "blue whale!"}
    options = ["--provider", "knobs:big", "--log", "--report", "--json", "--traceback"]
    code, out, err = thena("run", "a.py:agent", "Hi", "--set-env", "knobs.key=GOOD", *options)
    assert code == 1
    assert "big refused [REDACTED]" in json.loads(out)["error"]
    files = [each.read_text() for each in thena.folder.glob("report/*/*")]
    assert files
    assert "whale" not in "".join([out, err, *files])
    code, _, err = thena("run", "a.py", "--set-env", "knobs.key=BAD")
    assert code == 2
    assert "'[REDACTED]' doesn't" in err


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--set-env=knobs.key=NO_SUCH_KEY", "the variable NO_SUCH_KEY is not set"),
        ("--set-env=knobs.key=whale-123", "Give its name, with no $."),
        ("--set=knobs.cuont=1", "Did you mean 'count'?"),
    ],
)
def test_a_mistake_names_its_cause(thena, flag, said):
    code, out, err = thena("run", "a.py", flag)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert said in err
    assert "whale" not in err


def test_the_live_page_stays_up_after_the_answer_has_ended(thena):
    running = thena.start("run", "a.py:agent", "Hi", "--live", "--set", "live.port=0")
    assert running.process.stdout.read() == b"Hi"
    running.expect("until Ctrl-C", running.process.stderr)
    url = next(word for word in running.seen.split() if word.startswith("http://127.0.0.1:"))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        assert page.status == 200
    running.process.send_signal(signal.SIGINT)
    assert running.end() == (0, "", "")
