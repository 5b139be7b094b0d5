"""`Redact`: its settings, and what it does to a real run."""

import html
import json
import random
import subprocess
import sys
from urllib.parse import quote, quote_plus

import kit
import pytest

from thena_core import ConfigError, Context, Thena
from thena_core.testing import tool_call
from thena_redact import Redact

MARKER = "[REDACTED]"
KEY = "ghp_" + "aB3" * 12
ODD = 'blue "whale" & it\'s/é\\\n7'


async def observed(step, prompt="go", app=None, **options):
    events = []
    async with Thena(step, **(app or {})) as thena:
        watcher = kit.plugin(thena_event=lambda event: events.append(event))
        result = await thena.run(prompt, plugins=[watcher], **options)
    return result, events


async def shown_prompt(prompt, app=None, **options):
    _, events = await observed(kit.agent("ok"), prompt, app, **options)
    return events[0].content["prompt"]


async def test_is_on_once_installed_and_only_observers_get_the_masked_text():
    received = []

    def login(user: str, password: int, body: str, ctx: Context) -> dict:
        received.append(password)
        ctx.note(token="abc", attempt=1)
        return {"api_keys": ["one", "two"], "env": "SECRET=abc\nUSER=ann"}

    body = json.dumps({"secret": 'a"b', "n": 1})
    call = tool_call("login", user="ann", password=1234, body=body)
    result, events = await observed(kit.agent(call, f"Use {KEY}", tools=[login]))

    start, note, end = (event for event in events if event.kind == "tool")
    assert start.content["arguments"] == {
        "user": "ann",
        "password": MARKER,
        "body": json.dumps({"secret": MARKER, "n": 1}),
    }
    assert note.notes == {"token": MARKER, "attempt": 1}
    assert json.loads(end.content["result"]) == {
        "api_keys": [MARKER, MARKER],
        "env": f"SECRET={MARKER}\nUSER=ann",
    }
    assert KEY not in repr(events)
    assert (received, result.output) == ([1234], f"Use {KEY}")


async def test_the_model_reads_a_masked_exception():
    def connect() -> str:
        raise OSError("cannot reach postgres://ann:hunter2@db/shop")

    result = await kit.run(kit.agent(tool_call("connect"), "ok", tools=[connect]))
    assert f"postgres://ann:{MARKER}@db/shop" in kit.results(result.state)[0].text


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (False, f"{KEY} whale T-12"),
        (lambda text: text.replace("whale", "?"), f"{KEY} ? T-12"),
        (lambda text: None, f"{KEY} whale T-12"),
        ({"values": ["whale"]}, f"{MARKER} {MARKER} T-12"),
        (Redact(values=["whale"], patterns=[r"T-\d+"]), f"{MARKER} {MARKER} {MARKER}"),
        (Redact(values=["whale"], function=str.lower), f"{KEY.lower()} [redacted] t-12"),
    ],
)
async def test_options_on_an_app_and_on_a_run(option, expected):
    assert await shown_prompt(f"{KEY} whale T-12", {"redact": option}) == expected
    assert await shown_prompt(f"{KEY} whale T-12", redact=option) == expected


async def test_a_runs_values_do_not_unmask_the_apps():
    app = {"redact": {"values": ["whale"]}}
    shown = await shown_prompt("whale shark", app, redact={"values": ["shark"]})
    assert shown == f"{MARKER} {MARKER}"


@pytest.mark.parametrize("settings", [True, {"values": ["whale"]}])
async def test_a_flood_of_secrets_is_cut_short_for_observers_and_none_shows(settings):
    shown = await shown_prompt(f"é {KEY}\n" * 100_000, {"redact": settings})
    assert shown.startswith(f"é {MARKER}\n" * 1000)
    assert shown.endswith("need checking.]")
    assert "ghp" not in shown


async def test_a_run_adds_values_to_the_patterns_of_the_app():
    app = {"redact": Redact(patterns=[r"T-\d+"])}
    assert await shown_prompt("whale T-12", app, redact={"values": ["whale"]}) == (
        f"{MARKER} {MARKER}"
    )


@pytest.mark.parametrize(
    "write",
    [
        str,
        repr,
        json.dumps,
        lambda value: json.dumps(value, ensure_ascii=False),
        lambda value: json.dumps(json.dumps(json.dumps(json.dumps([value])))),
        lambda value: "INFO " + json.dumps(repr(value)),
        lambda value: repr(value.encode()),
        quote,
        quote_plus,
        html.escape,
    ],
)
def test_a_value_is_masked_in_its_escaped_forms(write):
    expected = write("X1X").replace("X1X", MARKER)
    assert Redact(values=[ODD]).thena_redact(write(ODD)) == expected


@pytest.mark.parametrize(
    ("settings", "text", "expected"),
    [
        ({"values": ["abcd", "cdef"]}, "abcdef", "#"),
        ({"values": ["aB3"]}, KEY, "#"),
        ({"values": ["password=a b"]}, "x password=a b", "x #"),
        ({"values": ["ACT"]}, "ACT token=abc", "# token=#"),
        ({"values": ["234"]}, '{"pin": 12345, "n": 1}', '{"pin": "#", "n": 1}'),
        ({"values": ["nice"]}, r'["a\nice nice"]', r'["a\nice #"]'),
        ({"values": ['{"d": "x"}']}, '{"d": "x"}', '{"d": "#"}'),
        ({"patterns": [r"pin (?P<secret>\d+)"]}, "é pin 12 é", "é pin # é"),
        ({"patterns": [r"id=\S+"]}, r'{"a":"id=1\nb","c":"d"}', r'{"a":"#\nb","c":"d"}'),
        ({"patterns": [r'"ssn": "(?P<secret>\d+)']}, '{"ssn": "12"}', '{"ssn": "#"}'),
        ({"patterns": [r"^\d{4}$"]}, '["1234", "12345"]', '["#", "12345"]'),
        ({"patterns": [r"é.\C"]}, "\ud800é中中!", "\ud800#!"),
        ({"patterns": ["[A-Z]{3,}"]}, "ABC token=abc", "# token=#"),
    ],
)
def test_values_and_patterns(settings, text, expected):
    assert Redact(**settings).thena_redact(text) == expected.replace("#", MARKER)


def test_no_value_or_pattern_breaks_json_or_changes_what_is_masked_already():
    rng = random.Random(3)

    def text(most):
        return "".join(rng.choices('ab1n"\\\n[]:, éD', k=rng.randint(1, most)))

    for _ in range(1000):
        redact = Redact(values=["a" + text(2), "1"], patterns=[rng.choice(['n"', r"b\S", ": ."])])
        inner = json.dumps({text(4): text(9), "n": 12})
        once = redact.thena_redact(json.dumps([text(9), {"x": inner}, -1.5, None]))
        assert len(json.loads(once)) == 4
        assert redact.thena_redact(once) == once


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"values": "whale"}, "list"),
        ({"patterns": "whale"}, "list"),
        ({"values": ["whale", ""]}, r"values\[1\] is empty"),
        ({"values": ["whale", None]}, r"values\[1\]"),
        ({"values": [b"whale"]}, r"values\[0\]"),
        ({"values": {"whale": "whale"}}, "list"),
        ({"patterns": ["(?<=whale)x"]}, r"RE2 refuses patterns\[0\]"),
        ({"patterns": ["x", "(whale"]}, r"RE2 refuses patterns\[1\]: missing \)"),
        ({"patterns": ["(whale)*"]}, "matches an empty text"),
        ({"function": "whale"}, "function"),
    ],
)
def test_wrong_settings_are_explained_and_never_quoted(settings, message, capfd):
    for make in (lambda: Redact(**settings), lambda: Thena(kit.agent(), redact=settings)):
        with pytest.raises(ConfigError, match=message) as caught:
            make()
        error = caught.value
        assert "whale" not in f"{error!r} {error.__cause__!r} {error.__context__!r}"
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("option", ["whale", ["whale"], kit.add])
def test_an_option_that_is_no_plain_function_is_refused(option):
    with pytest.raises(ConfigError, match="function") as caught:
        Thena(kit.agent(), redact=option)
    assert "whale" not in str(caught.value)


def test_a_repr_shows_no_secret():
    assert repr(Redact(values=["whale"], patterns=["whale"])) == "Redact()"


def test_re2_is_loaded_only_when_there_is_text_to_mask():
    program = (
        "import sys, thena_redact; redact = thena_redact.Redact(); print('re2' in sys.modules);"
        "redact.thena_redact('Hello.'); print('re2' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["False", "True"]
