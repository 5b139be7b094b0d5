"""The command is tested as it is used: in a process of its own."""

import os
import pty
import select
import signal
import subprocess
import sys
import textwrap
import time

import pytest

COMMAND = [sys.executable, "-m", "thena_cli"]
PATIENCE = 60
HEADER = '''
import asyncio, pathlib, time
from thena_core import *
from thena_core.testing import ScriptedProvider, tool_call

def echo(ctx):
    return ScriptedProvider(lambda request: "|".join(each.text for each in request.messages))

async def gate(name="go"):
    while not pathlib.Path(name).exists():
        await asyncio.sleep(0.005)

def spoken(*pieces, calls=()):
    """A streamed reply. A piece that is a function is awaited, and None is a retry."""
    async def reply(request):
        text = ""
        for piece in pieces:
            if piece is None:
                text = ""
                request.on_retry()
            elif callable(piece):
                await piece()
            else:
                text += piece
                request.on_text(piece)
            await asyncio.sleep(0.01)
        return Reply(message=Message(role="assistant", content=text, tool_calls=calls))
    return reply
'''


def _interruptible():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Running:
    def __init__(self, process, keyboard=None):
        self.process, self.keyboard = process, keyboard
        self.seen, self._matched = "", 0

    def expect(self, text, stream=None):
        """Read until `text` has come, after whatever was expected before."""
        descriptor = self.keyboard or (stream or self.process.stdout).fileno()
        deadline = time.monotonic() + PATIENCE
        while (found := self.seen.find(text, self._matched)) < 0:
            assert select.select([descriptor], [], [], deadline - time.monotonic())[0], self.seen
            try:
                chunk = os.read(descriptor, 65536)
            except OSError:  # A terminal with nobody left at its other end.
                chunk = b""
            assert chunk, self.seen
            self.seen += chunk.decode(errors="replace")
        self._matched = found + len(text)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def end(self):
        out, err = self.process.communicate(timeout=PATIENCE)
        return self.process.returncode, (out or b"").decode(), (err or b"").decode()


class Shell:
    def __init__(self, folder, bytecode):
        self.folder, self.started = folder, []
        self.env = {**os.environ, "PYTHONPATH": str(folder / "site"), "TERM": "xterm"}
        # Dozens of processes start, and should not each compile what they import.
        self.env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bytecode)}

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(textwrap.dedent(text), encoding="utf-8")

    def app(self, code, path="a.py"):
        self.write(path, HEADER + textwrap.dedent(code))

    def install(self, name, entry_points, code=""):
        info = f"site/{name}-1.2.dist-info"
        self.write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        self.write(f"{info}/entry_points.txt", entry_points)
        self.write(f"site/{name}.py", code)

    def start(self, *arguments, command=COMMAND, keyboard=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults = {"cwd": self.folder, "env": self.env, "preexec_fn": _interruptible, **pipes}
        process = subprocess.Popen([*command, *arguments], **defaults | options)
        self.started.append(Running(process, keyboard))
        return self.started[-1]

    def __call__(self, *arguments, piped=None, **options):
        """The exit code, standard output and standard error."""
        if piped is None:
            return self.start(*arguments, **options).end()
        process = self.start(*arguments, stdin=subprocess.PIPE, **options).process
        out, err = process.communicate(piped, timeout=PATIENCE)
        return process.returncode, out.decode(), err.decode()

    def terminal(self, *arguments):
        keyboard, screen = pty.openpty()

        def log_in():
            _interruptible()
            os.login_tty(screen)

        try:
            streams = dict.fromkeys(("stdin", "stdout", "stderr"))
            return self.start(*arguments, keyboard=keyboard, preexec_fn=log_in, **streams)
        finally:
            os.close(screen)

    def wait_for(self, path):
        deadline = time.monotonic() + PATIENCE
        while not (self.folder / path).exists():
            assert time.monotonic() < deadline, path
            time.sleep(0.005)


@pytest.fixture
def thena(tmp_path, tmp_path_factory):
    shell = Shell(tmp_path, tmp_path_factory.getbasetemp() / "bytecode")
    yield shell
    for running in shell.started:
        with running.process:
            running.process.kill()
        if running.keyboard:
            os.close(running.keyboard)
