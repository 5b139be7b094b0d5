"""A real Temporal from conda-forge, on loopback. Anything missing is a failure, never a skip."""

import asyncio
import base64
import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from postgres import new_database, running_postgres
from standin import closed_port
from temporalio.client import Client
from temporalio.worker import Worker

from thena_core import Thena
from thena_temporal import Runs, Serve

PACKAGE = "temporalio-cli=1.7.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thena-test-temporal"


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    if not (installed := CACHE / f"installed-{PACKAGE}").exists():
        shutil.rmtree(CACHE, ignore_errors=True)
        create = ["micromamba", "create", "-qy", "-p", CACHE, "-c", "conda-forge", PACKAGE]
        subprocess.run(create, check=True)
        installed.touch()
    address = closed_port().removeprefix("http://")
    home, program = tmp_path_factory.mktemp("temporal"), CACHE / "bin/temporal"
    quiet = {"HOME": str(home), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    start = f"server start-dev --headless --ip 127.0.0.1 --port {address.partition(':')[2]}"
    health = [program, "operator", "cluster", "health", "--address", address]
    with (home / "log").open("w") as log:
        server = subprocess.Popen([program, *start.split()], env=quiet, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while subprocess.run(health, env=quiet, capture_output=True).returncode:
            assert server.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
        yield address
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def database_url():
    with running_postgres() as server:
        yield new_database(server)


@pytest.fixture
async def cluster(address, database_url, tmp_path):
    client = await Client.connect(address, identity="test")
    cluster = Cluster(address, client, database_url, tmp_path)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


class Cluster:
    """A task queue of one test's own. Run ids are shared by all tests."""

    def __init__(self, address, client, database, folder):
        self.address, self.client, self.database, self.folder = address, client, database, folder
        self.queue, self.processes = uuid.uuid4().hex, []
        self.runs = Runs(client, self.queue)

    def runs_with(self, **settings):
        return Runs(self.client, self.queue, **settings)

    @contextlib.asynccontextmanager
    async def serving(self, step, options=None, **settings):
        """A worker in this process, which serves `step` as "app"."""
        async with Thena(step, journal=self.database, **options or {}) as app:
            serve = Serve({"app": app}, **settings)
            async with Worker(self.client, task_queue=self.queue, plugins=[serve]):
                yield app

    async def spawn(self):
        """`thena worker` in a process of its own, with the app of `served.py`."""
        shutil.copy(Path(__file__).with_name("served.py"), self.folder)
        command = f"-m thena_cli worker served.py --task-queue {self.queue} --data served:load"
        log = self.folder / f"worker-{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, *command.split(), "--address", self.address],
                cwd=self.folder,
                env=os.environ | {"JOURNAL": self.database},
                stderr=output,
            )
        self.processes.append(process)
        await self.until(lambda: "Serving" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process

    def calls(self):
        """What the spawned workers began, each as process id, run id and call."""
        path = self.folder / "calls"
        return [each.split() for each in path.read_text().splitlines()] if path.exists() else []

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.02)

    async def histories(self, run_id):
        """Of each of the workflow's executions, the first first."""
        found, execution = [], None
        while execution != "":
            handle = self.client.get_workflow_handle(f"thena:{run_id}", run_id=execution)
            found.insert(0, await handle.fetch_history())
            started = found[0].events[0].workflow_execution_started_event_attributes
            execution = started.continued_execution_run_id
        return found

    async def all_that_is_stored(self, run_id):
        text = "".join(each.to_json() for each in await self.histories(run_id))
        payloads = re.findall(r'"data": "([^"]*)"', text)
        return text + "".join(base64.b64decode(each).decode() for each in payloads)
