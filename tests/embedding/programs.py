"""Runs the examples as programs of their own, and talks to them."""

import asyncio
import contextlib
import json
import os
import re
import signal
import sqlite3
import sys
from pathlib import Path

import aiohttp

from thena_core import State

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
TENANTS = {"acme": 1000, "zenith": 2000}
CALL = 1.1  # What one whole model call costs acme.


async def until(condition):
    async with asyncio.timeout(60):
        while not (found := condition()):
            await asyncio.sleep(0.01)
    return found


class Program:
    """A server in a process group of its own, with every warning shown."""

    def __init__(self, folder, *arguments, **environment):
        self.folder, self._arguments = folder, arguments
        self._environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONWARNINGS": "default"}
        self._environment |= environment

    @property
    def log(self):
        return (self.folder / "log").read_text()

    async def __aenter__(self):
        with (self.folder / "log").open("w") as log:
            self.process = await asyncio.create_subprocess_exec(
                sys.executable,
                *map(str, self._arguments),
                cwd=self.folder,
                env=self._environment,
                stdout=log,
                stderr=log,
                process_group=0,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        # gunicorn would wait for idle connections when it stops.
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True))
        try:
            self.url = (await until(self._address))[1]
        except BaseException:
            await self.__aexit__()
            raise
        return self

    def _address(self):
        assert self.process.returncode is None, self.log
        return re.search(r"(?:on|at:) (http://127\.0\.0\.1:\d+)", self.log)

    async def stop(self, how=signal.SIGTERM):
        """Asserts that it leaves no process and no complaint behind."""
        import psutil

        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(how)
        await self.process.wait()
        await until(lambda: not any(map(_alive, children)))
        assert not re.search("warning|traceback|error|never|destroyed", self.log, re.I), self.log

    async def __aexit__(self, *_):
        await self.http.close()
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()


def _alive(process):
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


class Support(Program):
    """`tenants` maps each name to its price. Its token, key and model are named after it."""

    def __init__(self, folder, model, tenants, *, credit=100, grace=0, source=EXAMPLES / "support"):
        settings = f'embedder = {{name = "e", base_url = "{model.url}", api_key = "operator"}}\n'
        for name, price in tenants.items():
            settings += f"""
                [[tenants]]
                name = "{name}"
                token = "token-of-{name}"
                staff_token = "token-of-staff-of-{name}"
                credit_usd = {credit}
                [tenants.model]
                name = "model-of-{name}"
                base_url = "{model.url}"
                api_key = "key-of-{name}"
                price = {{input = {price}, output = {price}}}
            """
        (folder / "settings.toml").write_text(settings)
        options = f"settings.toml --folder . --port 0 --grace {grace}"
        super().__init__(folder, source / "service.py", *options.split())

    def request(self, method, tenant, path, text=None):
        headers = {"authorization": f"Bearer token-of-{tenant}"}
        body = None if text is None else {"text": text}
        return self.http.request(method, self.url + path, headers=headers, json=body)

    def start(self, tenant, text, conversation="c"):
        return self.request("POST", tenant, f"/conversations/{conversation}", text)

    async def say(self, tenant, text, conversation="c"):
        async with self.start(tenant, text, conversation) as response:
            assert response.status == 200, await response.text()
            return parse_events(await response.text())

    async def get(self, tenant, path):
        async with self.request("GET", tenant, path) as response:
            return await response.json()

    async def transcript(self, tenant, conversation="c"):
        return [each["text"] for each in await self.get(tenant, f"/conversations/{conversation}")]

    async def refunds(self, tenant):
        return await self.get(f"staff-of-{tenant}", "/refunds")

    def deciding(self, who, refund, **decision):
        headers = {"authorization": f"Bearer token-of-{who}"}
        url = f"{self.url}/conversations/{refund['conversation']}/refunds/{refund['id']}"
        return self.http.post(url, headers=headers, json={"approve": True} | decision)

    async def decide(self, tenant, refund, **decision):
        """How the run ended, or the status of a refusal."""
        async with self.deciding(f"staff-of-{tenant}", refund, **decision) as response:
            return await response.json() if response.ok else response.status

    async def spent(self, tenant):
        return (await self.get(tenant, "/spending"))["spent_usd"]


def query(service, sql):
    with contextlib.closing(sqlite3.connect(service.folder / "support.db")) as database:
        return database.execute(sql).fetchall()


def histories(service):
    rows = query(service, "SELECT id, state FROM conversations")
    return {id: State.from_json(state).history for id, state in rows}


def parse_events(stream):
    """Names and data, as a browser would cut the stream up."""
    events = []
    for block in re.sub("\r\n?", "\n", stream).split("\n\n"):
        if fields := dict(re.findall(r"^(\w+): ?(.*)", block, re.M)):
            events.append((fields["event"], json.loads(fields["data"])))
    return events


def shown(events):
    """What a page has on it after these events."""
    texts = {}
    for name, data in events:
        if name == "text":
            texts[data["id"]] = texts.get(data["id"], "") + data["text"]
        elif name == "reset":
            del texts[data["id"]]
    return "".join(texts.values())
