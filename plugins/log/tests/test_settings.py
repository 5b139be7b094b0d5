import contextlib
import functools
import io
import logging

import pytest
import structlog
from kit import agent, run

from thena_core import ConfigError, Thena
from thena_log import Log


async def send(event):
    pass


def generate(event):
    yield


class Sender:
    async def __call__(self, event):
        pass


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("verbos", '"verbose", "json", a function.*not \'verbos\''),
        (3, "not a int"),
        (logging.getLogger("desk"), "wrap_logger"),
        (io.StringIO(), "stream="),
        (send, "async function"),
        (functools.partial(send), "async function"),
        (Sender(), "async function"),
        (generate, "generator"),
        ({"function": send}, "async function"),
        ({"format": "xml"}, "format"),
        ({"colour": True}, "color"),
        ({"max_chars": 0}, "max_chars"),
        ({"stream": "run.log"}, "open text file"),
        ({"stream": io.BytesIO()}, "open text file"),
        ({"logger": logging.getLogger("desk")}, "structlog logger"),
        ({"function": "print"}, "function"),
        ({"function": print, "format": "json"}, "one destination"),
    ],
)
def test_a_wrong_option_says_what_is_wrong(value, message):
    with pytest.raises(ConfigError, match=message):
        Thena(agent(), log=value)


@pytest.mark.parametrize("settings", [{"format": "xml"}, {"content": "no"}, {"max_chars": "5"}])
def test_the_class_checks_its_settings_too(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        Log(**settings)


async def test_a_coroutine_that_only_shows_when_called_is_reported(caplog):
    await run(agent("x"), log=lambda event: send(event))
    assert caplog.text.count("TypeError: The function returned a coroutine") == 1


async def test_objects_may_be_given_in_a_dict():
    stream, seen = io.StringIO(), []
    logger = structlog.wrap_logger(structlog.WriteLogger(stream), processors=[lambda *_: "host"])
    for settings in ({"stream": stream}, {"logger": logger}, {"function": seen.append}):
        await run(agent("x"), log=settings)
    assert (stream.getvalue().count("✓"), stream.getvalue().count("host"), len(seen)) == (2, 4, 4)


@pytest.mark.parametrize("mode", [True, "json"])
async def test_stderr_is_looked_up_when_writing(mode, capsys):
    async with Thena(agent("x"), log=mode) as app:
        with contextlib.redirect_stderr(io.StringIO()) as redirected:
            await app.run("go")
    assert "scripted" in redirected.getvalue()
    assert capsys.readouterr().err == ""
