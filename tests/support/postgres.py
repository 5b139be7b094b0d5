"""A real PostgreSQL on loopback. A missing one is a failure, never a skip."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from standin import closed_port


class Postgres:
    def __init__(self, folder):
        on_path = shutil.which("pg_ctl")
        found = [on_path] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        assert found, "Install PostgreSQL's server, as with `apt-get install postgresql`."
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._pg_ctl, self._folder = found[-1], folder
        self.port = closed_port().rpartition(":")[2]
        self.url = f"postgresql://thena@127.0.0.1:{self.port}"
        self.control("init", "-o", "--auth=trust --username=thena --no-sync --encoding=UTF8")

    def control(self, *arguments):
        command = [self._pg_ctl, "--silent", "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True)

    def start(self):
        self.control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def stop(self):
        self.control("stop", "-m", "immediate")


@contextlib.contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def new_database(server):
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server.url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server.url}/{name}"
