"""`run_sync`, several event loops, and how a program ends."""

import asyncio
import contextvars
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import agent

from thena_core import ConfigError, Thena
from thena_core.testing import tool_call


async def echo(ctx):
    await asyncio.sleep(0)
    return ctx.prompt, threading.current_thread()


def test_run_sync_serves_many_threads_on_one_loop_thread_that_ends_with_the_app():
    with Thena(echo) as app, ThreadPoolExecutor(8) as pool:
        prompts, threads = zip(*pool.map(lambda n: app.run_sync(n).output, range(100)), strict=True)
    assert prompts == tuple(range(100))
    assert len(set(threads)) == 1
    assert not threads[0].is_alive()


async def test_run_sync_works_under_a_running_loop_with_the_callers_context_variables():
    tenant = contextvars.ContextVar("tenant")
    tenant.set("acme")
    async with Thena(lambda ctx: tenant.get()) as app:
        assert app.run_sync().output == (await app.run()).output == "acme"


def test_run_sync_from_inside_its_own_loop_is_an_error_and_not_a_deadlock():
    with Thena(lambda ctx: app.run_sync()) as app, pytest.raises(ConfigError, match="ctx.run"):
        app.run_sync()


@pytest.mark.parametrize("event", [asyncio.Event, threading.Event])
def test_run_sync_is_cancelled_by_a_signal_from_another_thread(event):
    stop, release = event(), threading.Event()

    def block():
        stop.set()
        release.wait()

    with Thena(agent(tool_call("block"), tools=[block])) as app:
        assert app.run_sync("go", signal=stop).status == "cancelled"
    release.set()


def test_exit_in_a_step_reaches_the_caller_and_the_app_lives_on():
    with Thena(lambda ctx: sys.exit(3) if ctx.prompt else "alive") as app:
        with pytest.raises(SystemExit):
            app.run_sync("exit")
        assert app.run_sync().output == "alive"


def test_start_says_that_it_needs_a_loop():
    with pytest.raises(ConfigError, match="run_sync"):
        Thena(echo).start()


PRELUDE = """
import asyncio, gc, os, signal, sys, threading, time
from thena_core import *
from thena_core.testing import *

class Connection:
    async def __aenter__(self):
        print("open", flush=True)
    async def __aexit__(self, *_):
        await asyncio.sleep(0)
        print("closed", flush=True)
    @hookimpl
    def thena_report(self, report):
        print(report.root.status, flush=True)

# A shell's background jobs inherit an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
began = threading.Event()

def block(seconds: float):
    print("tool", flush=True)
    began.set()
    time.sleep(seconds)

def script(ctx):
    return ScriptedProvider(tool_call("block", seconds=ctx.data or 0), "ok")

def make():
    return Thena(Agent("a", provider=script, tools=[block]), plugins=[Connection()])

app = make()
"""


def launch(body):
    command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(body)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        ("app.run_sync('a'); app.run_sync('b')", "open tool done tool done closed"),
        ("asyncio.run(app.run('a')); asyncio.run(app.run('b'))", "open tool done closed " * 2),
        (
            "app.run_sync('a'); app.close(); app.close(); app.run_sync('b')",
            "open tool done closed " * 2,
        ),
        ("make().run_sync('a'); gc.collect(); print('end')", "open tool done closed end"),
        (
            """
            async def main():
                await make().run("a")
                await asyncio.sleep(0)
                gc.collect()
                await asyncio.sleep(0.1)
                print("end")
            asyncio.run(main())
            """,
            "open tool done closed end",
        ),
        (
            """
            loop = asyncio.new_event_loop()
            loop.run_until_complete(app.run("a"))
            app.close()
            loop.close()
            """,
            "open tool done closed",
        ),
        (
            """
            async def main():
                app.start("a", data=600)
                await asyncio.to_thread(began.wait)
            asyncio.run(main())
            """,
            "open tool cancelled closed",
        ),
    ],
)
def test_a_script_that_never_closes_its_app_exits_cleanly(body, printed):
    with launch(body) as process:
        out, err = process.communicate(timeout=60)
    assert (sorted(out.split()), err, process.returncode) == (sorted(printed.split()), "", 0)
    assert out.split()[-1] == "end" or "end" not in printed


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize(
    "call", ["app.run_sync('a', data=600)", "asyncio.run(app.run('a', data=600))"]
)
def test_ctrl_c_cancels_reports_and_exits_while_a_tool_still_blocks(call):
    with launch(f"try: {call}\nexcept KeyboardInterrupt: pass") as process:
        assert [process.stdout.readline() for _ in "ab"] == ["open\n", "tool\n"]
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (out.split(), err, process.returncode) == (["cancelled", "closed"], "", 0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_run_sync_works_after_a_fork():
    body = """
        import warnings
        warnings.filterwarnings("ignore", message=".*fork")
        app.run_sync("a")
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
        else:
            app.run_sync("b")
            app.close()
            os._exit(0)
    """
    with launch(body) as process:
        out, err = process.communicate(timeout=60)
    assert (" ".join(out.split()), err) == ("open tool done open tool done closed closed", "")


def test_importing_the_kernel_loads_no_plugin_and_nothing_heavy():
    code = "import sys, thena_core; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("thena_")] == ["thena_core"]
    assert not {"aiohttp", "cattrs", "pydantic"} & set(loaded)
