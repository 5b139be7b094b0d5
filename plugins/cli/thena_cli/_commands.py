"""The command line. Each command imports its work when it runs, so that `--help` is quick."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from thena_cli._exits import ExitCode
from thena_cli._group import Commands
from thena_cli._options import with_session

if TYPE_CHECKING:
    from thena_cli._session import Session


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="thena-cli", message="thena %(version)s")
def thena() -> None:
    """Run Thena's agents and workflows from a terminal."""


@thena.command(
    epilog="Exit codes: 0 done, 1 failed, 2 wrong usage, 3 stopped, 4 paused, 130 interrupted."
)
@click.argument("target", metavar="FILE_OR_MODULE[:NAME]")
@click.argument("prompt", required=False)
@with_session
@click.option(
    "--stdin/--no-stdin",
    default=None,
    help="Wait for standard input however long it takes, or leave it alone.",
)
@click.option("--run-id", metavar="ID", help="Name the run, or the paused run to resume.")
@click.option(
    "--answer", "answers", metavar="ID=VALUE", multiple=True, help="Answer a pending question."
)
def run(
    session: Session,
    target: str,
    prompt: str | None,
    stdin: bool | None,
    run_id: str | None,
    answers: tuple[str, ...],
) -> int:
    """Run an app, a workflow or an agent, and print its answer.

    Piped input is the prompt, or is added below PROMPT. The answer goes to standard output, and
    all else to standard error.
    """
    from thena_cli._input import whole_prompt
    from thena_cli._settings import read_answers
    from thena_core import Agent

    answered = read_answers(answers)
    app = session.load(target)
    prompt = whole_prompt(prompt, stdin, session.note)
    if prompt is None and run_id is None and isinstance(app.step, Agent):
        raise click.UsageError("An agent needs a prompt. Give one as an argument, or pipe one in.")
    return session.run(app, prompt, run_id=run_id, answers=answered)


@thena.command()
@click.argument("target", metavar="FILE_OR_MODULE[:NAME]")
@with_session
def chat(session: Session, target: str) -> int:
    """Talk with an app, a workflow or an agent.

    Ctrl-C cancels a turn, /undo takes the last one back, and Ctrl-D or /exit ends the chat.
    Edits to a Markdown prompt count from the next turn. Each line of piped input is a turn.
    """
    from thena_cli._chat import converse

    return converse(session, session.load(target))


@thena.command()
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def plugins(as_json: bool) -> None:
    """List the installed plugins, with their hooks and settings."""
    from thena_cli._listing import print_plugins

    print_plugins(as_json=as_json)


@thena.command()
@click.argument("kind", type=click.Choice(["project", "agent", "plugin"]))
@click.argument("name")
def new(kind: str, name: str) -> None:
    """Start a project, an agent or a plugin, with a test that passes.

    A project is the folder NAME, a plugin is the folder thena-NAME, and an agent is three files
    in this folder. Nothing is ever overwritten.
    """
    from thena_cli._new import create

    create(kind, name)


def main() -> None:
    try:
        sys.exit(thena.main(prog_name="thena", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(ExitCode.USAGE)
    except click.ClickException as error:
        from thena_cli._console import one_line

        click.echo(f"thena: {one_line(error.format_message())}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(ExitCode.INTERRUPTED)
