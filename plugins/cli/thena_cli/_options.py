"""The options of every command that runs an app."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

_OPTIONS = {
    "provider": click.option(
        "--provider", metavar="PLUGIN:MODEL", help="Use this model for every agent."
    ),
    "settings": click.option(
        "--set",
        "settings",
        metavar="PLUGIN.KEY=VALUE",
        multiple=True,
        help="Change a plugin's setting, or switch it with PLUGIN=true or false.",
    ),
    "variables": click.option(
        "--set-env",
        "variables",
        metavar="PLUGIN.KEY=VARIABLE",
        multiple=True,
        help="Take a setting from the environment, and keep it secret.",
    ),
    "log": click.option("--log", is_flag=True, help="Show the whole tree on standard error."),
    "report": click.option("--report", is_flag=True, help="Write an HTML report."),
    "live": click.option(
        "--live", is_flag=True, help="Draw the run in a browser, and keep the page up afterwards."
    ),
    "as_json": click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    "stream": click.option(
        "--no-stream",
        "stream",
        flag_value=False,
        default=True,
        help="Print nothing until the answer is final.",
    ),
    "quiet": click.option("--quiet", "-q", is_flag=True, help="Show no progress."),
    "traceback": click.option("--traceback", is_flag=True, help="Show an error's traceback."),
}


def with_session(command: Callable[..., int | None]) -> Callable[..., None]:
    """Give a click command the options of `thena run`, and a `Session` as its first argument.

    What the command returns is the exit code, and what it raises is shown as one line.
    """

    @functools.wraps(command)
    def callback(**given: Any) -> None:
        from thena_cli._session import Session

        session = Session(**{name: given.pop(name) for name in _OPTIONS})
        raise SystemExit(session.perform(functools.partial(command, session, **given)))

    for option in reversed(_OPTIONS.values()):
        callback = option(callback)
    return callback
