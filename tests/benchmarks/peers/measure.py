"""The three ways to take a figure. Each yields one for every round, from checked work."""

import http.client
import json
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial

from environments import VARIABLES


@contextmanager
def launch(python, module, *arguments):
    """A process that ends with its input, in a folder of its own."""
    command, pipe = [python, "-m", f"peers.{module}", *map(json.dumps, arguments)], subprocess.PIPE
    with tempfile.TemporaryDirectory() as folder:
        place = {"cwd": folder, "env": VARIABLES | {"HOME": folder}}
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, **place) as process:
            try:
                yield process
            except BaseException:
                process.kill()
                raise
    if process.returncode:
        raise SystemExit(f"{module} {arguments} ended with status {process.returncode}")


def ask(port, order, argument=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", f"/{order}", json.dumps(argument))
        return json.load(connection.getresponse())


class Worker:
    def __init__(self, process, name, port, work):
        self.process, self.name, self.work, self.ask = process, name, work, partial(ask, port)

    def begin(self, runs, at_once, seconds=0):
        print(json.dumps([runs, at_once, seconds]), file=self.process.stdin, flush=True)

    def finish(self):
        """The runs that were done, and their CPU."""
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"{self.name} failed at {self.work.title!r}")
        return json.loads(line)

    def judge(self, runs):
        if fault := self.ask("judge", [self.work, runs]):
            raise SystemExit(f"{self.name} sent the wrong thing at {self.work.title!r}: {fault}")

    def cpu_for_each_run(self, *order):
        self.begin(*order)
        runs, seconds = self.finish()
        self.judge(runs)
        return seconds / runs

    def resident_kilobytes(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)]))


@contextmanager
def start_worker(python, name, port, work):
    with launch(python, "worker", [name, port, work]) as process:
        yield Worker(process, name, port, work)


def cpu(new_worker, work):
    """One process serves every round, after a round that warms it up."""
    with new_worker() as worker:
        order = work.runs, work.at_once, work.seconds
        worker.cpu_for_each_run(*order)
        for _ in range(work.rounds):
            yield worker.cpu_for_each_run(*order) * 1000


def start(new_worker, work):
    """Time on the clock. One start goes uncounted, to bring the files into memory."""
    for counted in range(work.rounds + 1):
        before = time.perf_counter()
        with new_worker() as worker:
            worker.begin(work.runs, work.at_once)
            runs, _ = worker.finish()
            seconds = time.perf_counter() - before
            worker.judge(runs)
        if counted:
            yield seconds * 1000


def memory(new_worker, work):
    """Each round has a new process, as an old one would reuse the memory that it has freed."""
    for _ in range(work.rounds):
        with new_worker() as worker:
            worker.cpu_for_each_run(20, 5)
            before = worker.resident_kilobytes()
            worker.ask("hold", work.turns)
            worker.begin(work.runs, work.at_once)
            deadline = time.monotonic() + 300
            while (held := worker.ask("count_held")) != work.at_once:
                if worker.process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{worker.name} had {held} runs in flight, not {work.at_once}")
                time.sleep(0.1)
            grown = worker.resident_kilobytes() - before
            worker.ask("release")
            worker.judge(worker.finish()[0])
        yield grown / work.at_once
