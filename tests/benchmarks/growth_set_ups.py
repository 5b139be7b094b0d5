"""The rows of `growth.py`. Each opens for one job, and gives a function that times one run."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from floor import Floor, make_tools
from growth_jobs import Job, Model, state_for, step_for
from opentelemetry.sdk.trace import TracerProvider

from thena_anthropic import Anthropic
from thena_core import Thena, hookimpl
from thena_ollama import Ollama
from thena_openai import OpenAI
from thena_qdrant import Qdrant

HERE = Path(__file__).parent
# Jobs that a tool's or a model's server has no part in, by the field that they set.
NOT_FOR_SERVERS = ("blocking_calls", "rounds", "plugins", "earlier_runs")


async def seconds_of(job, answer):
    before = time.process_time()
    output = await answer()
    seconds = time.process_time() - before
    assert output == "word " * job.words
    return seconds


async def run(app, prompt, **arguments):
    return (await app.run(prompt, **arguments)).output


async def run_sync(app, prompt, **arguments):
    return app.run_sync(prompt, **arguments).output


async def events(app, prompt, **arguments):
    running = app.start(prompt, **arguments)
    assert [event async for event in running.events()]
    return (await running).output


async def text(app, prompt, **arguments):
    return "".join([piece async for piece in app.start(prompt, **arguments).text()])


@asynccontextmanager
async def in_an_app(job, way=run, provider=None, **options):
    async with Thena(step_for(job), **options) as app:
        answer = partial(way, app, job.prompt, state=state_for(job), provider=provider)
        yield partial(seconds_of, job, answer)


def over_http(job, provider):
    return in_an_app(job, text if job.words > 1 else run, provider)


@asynccontextmanager
async def floor(job, url):
    async def answer():
        runs = (bare.run(job.prompt, job.words > 1) for _ in range(job.branches or 1))
        return (await asyncio.gather(*runs))[-1]

    bare = Floor(url, make_tools(job.tools, job.result))
    async with bare.session:
        yield partial(seconds_of, job, answer)


@asynccontextmanager
async def command(job):
    async def once():
        words = ["-m", "thena_cli", "run", HERE / "growth_app.py", job.prompt, "--no-stdin"]
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
        assert done.stdout == "word " * job.words, done.stderr
        return float(Path("seconds").read_text())

    Path("job.json").write_text(json.dumps(job))
    yield once


def mcp_option(tools, result_chars):
    arguments = [str(each) for each in (HERE / "mcp_server.py", tools, result_chars)]
    return {"command": sys.executable, "args": arguments}


def mcp(job):
    return in_an_app(job._replace(tools=0), mcp=mcp_option(job.tools, len(job.result)))


class Listening:
    @hookimpl
    def thena_event(self, event):
        pass


def redact(job):
    """Every sentence of a large result has two secrets."""
    leaky = job._replace(result=job.result.replace("Monday", "password=hunter2"))
    return in_an_app(leaky, plugins=[Listening()], redact={"values": ["the depot"]})


async def embed(texts):
    return [[1.0, len(text)] for text in texts]


@asynccontextmanager
async def memory(job):
    notes = Qdrant(embedder=embed, path="memory", auto_recall=True)
    async with notes, in_an_app(job, plugins=[notes]) as once:
        await notes.remember_many([f"Note {number}." for number in range(20)])
        yield once


@asynccontextmanager
async def log(job):
    with open(os.devnull, "w") as nowhere:
        async with in_an_app(job, log={"stream": nowhere}) as once:
            yield once


@asynccontextmanager
async def temporal(job, address):
    from temporalio.client import Client
    from temporalio.worker import Worker

    from thena_temporal import Runs, Serve

    async def answer():
        return (await Runs(client, queue).run("app", job.prompt, state=state)).output

    client, queue, state = await Client.connect(address), Path.cwd().name, state_for(job)
    async with Thena(step_for(job), journal=True) as app:
        serve = Serve({"app": app}, shared_disk=True)
        async with Worker(client, task_queue=queue, plugins=[serve]):
            yield partial(seconds_of, job, answer)


async def approve(question):
    return True


def set_ups(url, temporal_address):
    """By name: what opens it, and then the fields of the jobs that it leaves out."""
    plugins = {
        "budget": {"max_tokens": 10**9, "max_seconds": 600},
        "report": True,
        "live": {"port": 0, "announce": False},
        "otel": {"tracer_provider": TracerProvider(), "content": True},
        "window": {"max_tokens": 20_000},
        "fallback": Model(Job()),
        "approval": {"tools": lambda call: True, "ask": approve},
        "journal": True,
    }
    providers = {
        "openai, chat": OpenAI("m", base_url=f"{url}/v1"),
        "openai, responses": OpenAI("m", base_url=f"{url}/v1", api="responses"),
        "ollama": Ollama("m", base_url=url),
        "anthropic": Anthropic("claude", base_url=url),
    }
    rows = {
        "run": [in_an_app],
        "start": [partial(in_an_app, way=events)],
        "run_sync": [partial(in_an_app, way=run_sync)],
        "the command": [command, "stored", "earlier_runs"],
        **{name: [partial(in_an_app, **{name: option})] for name, option in plugins.items()},
        "log": [log],
        "redact": [redact],
        "memory": [memory],
        "mcp": [mcp, *NOT_FOR_SERVERS, "stored"],
        "floor": [partial(floor, url=url), *NOT_FOR_SERVERS, "stored"],
        **{n: [partial(over_http, provider=p), *NOT_FOR_SERVERS] for n, p in providers.items()},
    }
    if temporal_address:
        rows["temporal"] = [partial(temporal, address=temporal_address), "earlier_runs"]
    return rows
