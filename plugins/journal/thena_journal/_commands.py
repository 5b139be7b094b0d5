"""`thena runs` and `thena replay`."""

from __future__ import annotations

import datetime
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from thena_cli import ExitCode, Session, with_session
from thena_core import ConfigError, Request, Thena, ThenaError, printable, to_json
from thena_journal._errors import MismatchError
from thena_journal._export import export
from thena_journal._plugin import Journal
from thena_journal._record import Record
from thena_journal._replay import Replay

_STATUSES = ("done", "paused", "failed", "stopped", "cancelled", "running", "interrupted")


def _with_journal(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `journal`, which is `None` if the command line names none."""

    @click.option("--journal", metavar="PATH_OR_URL", help="Where the journal is.")
    @click.option("--journal-env", metavar="VARIABLE", help="The same, from the environment.")
    @functools.wraps(command)
    def callback(*session: Any, journal: str | None, journal_env: str | None, **given: Any) -> Any:
        if journal_env and not (journal := os.environ.get(journal_env)):
            raise click.UsageError(f"The environment variable {journal_env} is not set.")
        try:
            return command(*session, journal=Journal(journal) if journal else None, **given)
        except ThenaError as error:
            raise click.ClickException(str(error)) from None

    return callback


def _existing(journal: Journal | None) -> Journal:
    journal = journal or Journal()
    if isinstance(journal.database, Path) and not journal.database.exists():
        raise click.UsageError(
            f"There is no journal at {journal.database}. Run with journal=True, or pass --journal."
        )
    return journal


@click.group(invoke_without_command=True)
@click.option("--status", type=click.Choice(_STATUSES), help="Only the runs that are so.")
@click.option("--limit", default=50, show_default=True, type=click.IntRange(1))
@click.option("--json", "as_json", is_flag=True, help="Print them as JSON.")
@_with_journal
def runs(journal: Journal | None, status: str | None, limit: int, as_json: bool) -> None:
    """List the recorded runs, the last changed first."""
    if command := click.get_current_context().invoked_subcommand:
        if journal:
            raise click.UsageError(f"Put --journal after `{command}`.")
        return
    found = _existing(journal).runs(status=status, limit=limit)
    if as_json:
        click.echo(printable(to_json(found)))
        return
    width = max((len(each.id) for each in found), default=0)
    for each in found:
        changed = f"{each.updated.astimezone():%Y-%m-%d %H:%M:%S}"
        click.echo(printable(f"{each.id:{width}}  {changed}  {each.status:11}  {each.name}"))
        for question in each.pending:
            click.echo(printable(f"  waits for {question.id}"))


@runs.command()
@click.argument("run_id")
@_with_journal
def show(journal: Journal | None, run_id: str) -> None:
    """List the nodes of one run."""
    root = Record(_existing(journal).entries(run_id)).root
    for noted in root.walk() if root else ():
        ended = noted.end and ("failed" if "error" in noted.end else "done")
        click.echo(printable(f"{ended or 'unfinished':10}  {noted.kind:8}  {noted.id}"))


@runs.command()
@click.option(
    "--days", required=True, type=click.FloatRange(0, 10**5), help="How old they must be."
)
@click.option("--unfinished", is_flag=True, help="Also runs that could still be resumed.")
@_with_journal
def prune(journal: Journal | None, days: float, unfinished: bool) -> None:
    """Delete old runs."""
    count = _existing(journal).prune(datetime.timedelta(days=days), unfinished=unfinished)
    click.echo(f"Deleted {count:,} run{'' if count == 1 else 's'}.")


@runs.command("export")
@click.argument("run_id")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("target", required=False)
@with_session
@_with_journal
def export_run(
    session: Session, journal: Journal | None, run_id: str, file: Path, target: str | None
) -> None:
    """Write a run to a masked FILE, for tests to replay."""
    if file.exists():
        raise click.UsageError(f"{file} exists. Delete it first, or choose another name.")
    app, journal = _app_and_journal(session, journal, run_id, target)
    export(app, run_id, file, journal=journal)


@click.command()
@click.argument("run_id")
@click.argument("target", required=False)
@click.option("--from", "node", metavar="NODE", help="Fork the run there, and go on live.")
@with_session
@_with_journal
def replay(
    session: Session, journal: Journal | None, run_id: str, target: str | None, node: str | None
) -> ExitCode:
    """Run today's code against a recorded run, and show the first place where it differs.

    No model is called and no tool is run, but function steps are. TARGET is as for `thena run`,
    and by default the app that made the run.
    """
    app, journal = _app_and_journal(session, journal, run_id, target)
    if node is not None:
        fork = journal.fork(run_id, node)
        session.note(f"Going on from {node} as the run {fork}.")
        return session.run(app, run_id=fork, journal=journal)
    replaying = app.run(run_id=run_id, provider=_NoModel(), plugins=[Replay(journal)])
    differs_at: str | None
    try:
        result = session.wait(replaying)
    except MismatchError as error:
        differs_at, said = error.node, str(error)
    else:
        ending = "" if result.status == "done" else f" It is {result.status}: {result.reason}."
        differs_at, said = None, f"The run {run_id} is as it was recorded.{ending}"
    verdict = {"run_id": run_id, "differs_at": differs_at, "message": said}
    session.write((to_json(verdict) if session.as_json else printable(said, keep="\n")) + "\n")
    return ExitCode.FAILED if differs_at else ExitCode.DONE


def _app_and_journal(
    session: Session, journal: Journal | None, run_id: str, target: str | None
) -> tuple[Thena[Any], Journal]:
    if target is None:
        journal = _existing(journal)
        journal.entries(run_id)
        source = getattr(journal.run(run_id), "source", None) or ""
        # What a database says must not make us run a file from just anywhere.
        file = Path(source.rpartition(":")[0]).resolve()
        if not (file.is_file() and file.is_relative_to(Path.cwd().resolve())):
            raise click.UsageError("Name the app after the run's id, as FILE_OR_MODULE[:NAME].")
        target = source
    app = session.load(target)
    try:
        return app, journal or app.plugin(Journal)
    except ConfigError:
        return app, _existing(None)


class _NoModel:
    """In place of providers that would need a key or `data`."""

    name = model = "replay"

    async def chat(self, request: Request) -> NoReturn:
        raise ConfigError("A replay calls no model.")
