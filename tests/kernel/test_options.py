"""Options and entry points, against distributions that are really on the path."""

import sys

import pytest
from kit import agent

from thena_core import Agent, ConfigError, Thena, hookimpl

SUFFIX = """
from collections.abc import Callable
from pathlib import Path

import attrs
from thena_core import hookimpl
from thena_core.testing import ScriptedProvider

@attrs.define(eq=False)
class Suffix:
    text: str = "!"
    times: int = 1
    folder: Path | None = None
    after: Callable[[str], str] | None = None

    @classmethod
    def from_option(cls, value):
        return cls(text=value)

    @hookimpl
    def thena_response(self, response):
        return (self.after or str)(response + self.text * self.times)

class Echo:
    def __init__(self, greeting: str = "hello"):
        self.greeting = greeting

    def with_option(self, settings):
        return Echo(f"{self.greeting}, {settings['greeting']}")

    @hookimpl
    def thena_provider(self, name, model):
        return ScriptedProvider(*[f"{self.greeting} {model}"] * 9) if name == "echo" else None
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(distribution, entries, group="thena"):
        info = tmp_path / f"{distribution}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{entries}\n")

    (tmp_path / "sample.py").write_text(SUFFIX)
    (tmp_path / "broken.py").write_text("import not_installed")
    install("sample", "suffix = sample:Suffix\necho = sample:Echo\nbroken = broken:Plugin")
    monkeypatch.syspath_prepend(tmp_path)
    yield install
    sys.modules.pop("sample", None)


async def answer(app_options, **run_options):
    async with Thena(agent("ok"), **app_options) as app:
        return (await app.run("go", **run_options)).output


@pytest.mark.parametrize(
    ("on_app", "on_run", "expected"),
    [
        (True, None, "ok!"),
        (False, None, "ok"),
        ({"times": "2", "folder": "out", "after": str.upper}, None, "OK!!"),
        ("?", None, "ok?"),
        (None, True, "ok!"),
        (True, False, "ok"),
        (False, {"times": 2}, "ok!!"),
        ({"text": "?"}, {"times": 2}, "ok??"),
        ({"text": "?"}, True, "ok?"),
        ("?", {"times": 2}, "ok??"),
        ({"times": 2}, "?", "ok?"),
    ],
)
async def test_each_way_of_writing_an_option(install, on_app, on_run, expected):
    assert await answer({"suffix": on_app}, suffix=on_run) == expected


async def test_an_instance_is_used_as_it_is_and_false_turns_a_listed_one_off(install):
    from sample import Suffix

    assert await answer({"suffix": Suffix("?")}) == "ok?"
    assert await answer({"plugins": [Suffix()]}, suffix=False) == "ok"


async def test_a_runs_option_does_not_stay(install):
    async with Thena(agent("a", "b"), suffix=True) as app:
        assert (await app.run("go", suffix={"times": 3})).output == "a!!!"
        assert (await app.run("go")).output == "b!"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sufix": True}, "Did you mean 'suffix'.*Installed: .*echo"),
        ({"sufix": False}, "Did you mean 'suffix'"),
        ({"suffix": {"time": 2}}, "'suffix' is wrong. time: unknown. Did you mean 'times'"),
        ({"suffix": {"times": 2.5}}, "times: expected an integer"),
        ({"suffix": {"after": "upper"}}, "after: expected a Callable"),
        ({"echo": 3}, "takes True, False, a dict"),
        ({"broken": True}, "'broken' of sample failed to load.*not_installed"),
    ],
)
def test_a_wrong_option_says_which_and_why(install, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Thena(agent(), **options)


async def test_a_plugin_is_not_imported_until_it_is_named(install):
    assert await answer({"broken": False, "suffix": False}) == "ok"
    assert "sample" not in sys.modules


def test_a_name_that_two_distributions_claim_is_an_error_once_it_is_used(install):
    install("rival", "suffix = sample:Suffix")
    Thena(agent())
    with pytest.raises(ConfigError, match="claimed by rival and sample"):
        Thena(agent(), suffix=True)


async def test_an_automatic_plugin_is_on_unless_switched_off_or_listed(install):
    from sample import Suffix

    install("auto", "always = sample:Suffix", "thena.auto")
    assert await answer({}) == "ok!"
    assert await answer({"always": False}) == await answer({}, always=False) == "ok"
    assert await answer({"always": {"times": 2}}) == "ok!!"
    assert await answer({"plugins": [Suffix("?")]}) == "ok?"


async def test_a_provider_strings_prefix_names_a_plugin_that_options_configure(install):
    helper = Agent("a", provider="echo:you")
    async with Thena(helper) as plain, Thena(helper, echo={"greeting": "hi"}) as configured:
        assert (await plain.run("go")).output == "hello you"
        assert (await configured.run("go")).output == "hi you"
        assert (await configured.run("go", echo={"greeting": "yo"})).output == "hi, yo you"
        with pytest.raises(ConfigError, match="switched off"):
            await plain.run("go", echo=False)
        with pytest.raises(ConfigError, match="Did you mean 'echo'"):
            await plain.run("go", provider="eco:you")


async def test_with_options_makes_a_new_app_and_leaves_the_old_one(install):
    app = Thena(agent("ok", "ok"), suffix={"text": "?"})
    async with app, app.with_options(suffix={"times": 2}) as louder:
        assert [(await each.run("go")).output for each in (louder, app)] == ["ok??", "ok?"]
        assert (louder.plugin("suffix").times, app.plugin("suffix").times) == (2, 1)


@pytest.mark.parametrize(("option", "expected"), [(True, "ok?"), ({"times": 2}, "ok??")])
async def test_with_options_changes_a_listed_plugin_and_adds_no_second(install, option, expected):
    from sample import Suffix

    async with Thena(agent("ok"), plugins=[Suffix("?")]).with_options(suffix=option) as app:
        assert (await app.run("go")).output == expected
        assert app.plugin(Suffix) is app.plugin("suffix")


async def test_with_options_opens_the_plugins_that_it_keeps(install):
    opened = []

    class Opened:
        async def __aenter__(self):
            opened.append(True)

        async def __aexit__(self, *_):
            opened.append(False)

        @hookimpl
        def thena_event(self): ...

    async with Thena(agent("ok"), plugins=[Opened()]).with_options(suffix=True):
        assert opened == [True]
    assert opened == [True, False]


def test_asking_for_a_plugin_that_is_off_says_how_to_turn_it_on(install):
    with pytest.raises(ConfigError, match="suffix=True"):
        Thena(agent()).plugin("suffix")
    with pytest.raises(ConfigError, match="No int plugin"):
        Thena(agent()).plugin(int)
