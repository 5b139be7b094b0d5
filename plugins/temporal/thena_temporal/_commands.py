"""`thena worker`."""

from __future__ import annotations

import pkgutil

import click
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

from thena_cli import Session, with_session
from thena_temporal._serve import Serve


@click.command()
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option("--task-queue", required=True, help="The queue that clients send runs to.")
@click.option("--address", metavar="HOST:PORT", help="Temporal's, if not as configured for it.")
@click.option("--data", metavar="MODULE:FUNCTION", help="Makes ctx.data from a run's data_ref.")
@click.option("--shared-disk", is_flag=True, help="All workers see the same SQLite journal.")
@with_session
def worker(
    session: Session,
    targets: tuple[str, ...],
    task_queue: str,
    address: str | None,
    data: str | None,
    shared_disk: bool,
) -> None:
    """Serve apps over Temporal, each by the name of its step, until Ctrl-C or SIGTERM."""
    if session.provider:
        raise click.UsageError("A worker uses its apps' own providers. Leave --provider out.")
    apps = {app.step.name: app for app in map(session.load, targets)}
    if len(apps) < len(targets):
        raise click.UsageError("Two of these apps have steps of the same name.")
    serve = Serve(apps, data=pkgutil.resolve_name(data) if data else None, shared_disk=shared_disk)

    async def work() -> None:
        settings = ClientConfig.load_client_connect_config()
        settings["target_host"] = address or settings.get("target_host") or "127.0.0.1:7233"
        serving = Worker(await Client.connect(**settings), task_queue=task_queue, plugins=[serve])
        session.note(f"Serving {', '.join(apps)} on the task queue {task_queue}.")
        await serving.run()

    session.wait(work())
