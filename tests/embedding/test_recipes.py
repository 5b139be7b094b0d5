"""Each recipe, in the real server or kernel that it is for."""

import asyncio
import json
import os
import signal
import sys

import pytest

from .programs import EXAMPLES, Program, until

pytestmark = pytest.mark.embedding

RECIPES = EXAMPLES / "recipes"
# ipykernel acts on an interrupt in any `await` only when its event loop next wakes.
KEEP_WAKING = """
import asyncio
def wake():
    asyncio.get_running_loop().call_later(0.05, wake)
wake()
"""


@pytest.fixture
def settings(model):
    return {"MODEL": "m", "MODEL_URL": model.url, "MODEL_KEY": "k"}


async def ask(server, text):
    async with server.http.post(server.url, data=text) as response:
        return await response.text()


async def ask_at_once(server, model, clients, *, open_at_once):
    model.wait_for(open_at_once)
    texts = [f"<b>café {number}" for number in range(clients)]
    answers = await asyncio.gather(*(ask(server, text) for text in texts))
    assert answers == [f"Heard: {text}" for text in texts]


async def test_aiohttp(tmp_path, model, settings):
    async with Program(tmp_path, RECIPES / "aiohttp_app.py", 0, **settings) as server:
        await ask_at_once(server, model, 50, open_at_once=50)
        leaving = asyncio.create_task(ask(server, "stall"))
        await until(lambda: model.open)
        leaving.cancel()
        await until(lambda: model.cut)
        await server.stop()


@pytest.mark.parametrize("left_open", [False, True])
async def test_flask_in_workers_forked_after_a_run(tmp_path, model, settings, left_open):
    import psutil

    source = (RECIPES / "flask_app.py").read_text()
    if left_open:
        source += "thena.run_sync('Again.')"
        settings["PYTHONWARNINGS"] = "default,ignore:This process"  # Is multi-threaded, from 3.12.
    (tmp_path / "flask_app.py").write_text(source)
    options = "--preload --workers 2 --threads 8 --bind 127.0.0.1:0 --no-control-socket"
    command = ["-m", "gunicorn", *options.split(), "flask_app:app"]
    async with Program(tmp_path, *command, **settings) as server:
        assert len(model.calls) == 1 + left_open
        in_parent = model.calls.pop()
        await ask_at_once(server, model, 64, open_at_once=8)
        # The parent replaces its workers, and the new ones are forked from it again.
        parent = psutil.Process(server.process.pid)
        old = set(parent.children())
        server.process.send_signal(signal.SIGHUP)
        await until(lambda: len(now := set(parent.children())) == 2 and not now & old)
        await ask_at_once(server, model, 64, open_at_once=8)
        assert in_parent.peer not in {call.peer for call in model.calls[left_open:]}
        await server.stop()


async def test_jupyter(tmp_path, model, settings):
    from jupyter_client import AsyncKernelManager

    async def execute(code):
        printed = []
        reply = await client.execute_interactive(
            code, output_hook=lambda message: printed.append(message["content"].get("text", ""))
        )
        return "".join(printed) + reply["content"].get("ename", "")

    manager = AsyncKernelManager(transport="ipc", connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    await manager.start_kernel(
        cwd=tmp_path,
        env=os.environ | settings | {"IPYTHONDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    client = manager.client()
    try:
        client.start_channels()
        await client.wait_for_ready()
        notebook = json.loads((RECIPES / "notebook.ipynb").read_text())
        *cells, close = ["".join(cell["source"]) for cell in notebook["cells"]]
        printed = [await execute(cell) for cell in cells]
        assert printed == ["", "Heard: I am Ada.\n", "Heard: Who am I?\n", "Heard: A poem, please."]
        assert model.calls[1].messages[0]["content"] == "I am Ada."

        await execute(KEEP_WAKING)
        for cuts, way in enumerate(["await thena.run", "thena.run_sync"], start=1):
            cell = asyncio.create_task(execute(f"{way}('stall')"))
            await until(lambda: model.open)
            await manager.interrupt_kernel()
            assert await cell in ("CancelledError", "KeyboardInterrupt")
            await until(lambda: model.cut == cuts)  # noqa: B023
            assert await execute(f"print(({way}('again')).output)") == "Heard: again\n"

        assert await execute(close) == ""
        threads = "import threading; print([each.name for each in threading.enumerate()])"
        assert "thena" not in await execute(threads)
    finally:
        client.stop_channels()
        await manager.shutdown_kernel(now=True)
