import asyncio
import re
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import pytest
from kit import Stall, add, agent
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Worker

from thena_core import Agent, ConfigError, Image, LimitError, ProviderError, Thena, Workflow
from thena_core.testing import ScriptedProvider, tool_call
from thena_journal import JournalError, MismatchError
from thena_temporal import RunError, Runs, Serve

pytestmark = pytest.mark.servers


@dataclass
class Verdict:
    approved: bool
    due: date


async def echo(ctx):
    return ctx.prompt


async def test_the_readme_works(cluster):
    page, example = Path(__file__).parents[1] / "README.md", {}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S):
        exec(block, example)
    worker = asyncio.create_task(example["work"](cluster.address, cluster.database))
    try:
        assert await example["ask"](cluster.address) == "Done."
    finally:
        worker.cancel()
        await asyncio.wait([worker])


async def test_a_result_is_the_one_that_the_app_gives(cluster):
    answer = '{"approved": true, "due": "2030-01-02"}'
    step = agent(tool_call("add", a=1, b=2), answer, tools=[add], output=Verdict)
    async with cluster.serving(step) as app:
        result = await cluster.runs.run("app", "Judge.", output=Verdict, with_state=True)
        assert result == await app.run(run_id=result.run_id)
    assert result.output == Verdict(True, date(2030, 1, 2))
    assert (await cluster.runs.result(result.run_id)).output["due"] == "2030-01-02"


async def test_a_conversation_continues_only_from_a_real_state(cluster):
    model = ScriptedProvider("One.", "Two.")
    async with cluster.serving(Agent("host", provider=model)):
        first = await cluster.runs.run("app", Image(b"\x00\xff"), with_state=True)
        second = await cluster.runs.run("app", ["See:", Image(b"\x01")], state=first.state)
        with pytest.raises(ConfigError, match="with_state=True"):
            await cluster.runs.run("app", "More.", state=second.state)
    sent = [message.content for message in model.requests[1].messages]
    assert sent == [(Image(b"\x00\xff"),), "One.", ("See:", Image(b"\x01"))]


async def test_a_known_id_runs_once(cluster):
    prompts = []

    async def step(ctx):
        prompts.append(list(ctx.prompt))

    prompt = {"z": 1, "a": 2}
    async with cluster.serving(step):
        await asyncio.gather(*[cluster.runs.run("app", prompt, run_id="once") for _ in range(5)])
        await cluster.runs.run("app", {"a": 2, "z": 1}, run_id="once")
        for other in ({"prompt": "other"}, {"prompt": prompt, "data_ref": "other"}):
            with pytest.raises(MismatchError, match="began with another"):
                await cluster.runs.start("app", run_id="once", **other)
    assert prompts == [["z", "a"]]


async def test_an_unknown_run_or_app_is_named(cluster):
    runs = cluster.runs
    for call in (runs.result("nil"), runs.cancel("nil"), runs.answer("nil", {"id": 1})):
        with pytest.raises(ConfigError, match="no run 'nil'"):
            await call
    async with cluster.serving(echo):
        with pytest.raises(ConfigError, match="no app 'ap'. It has: app"):
            await runs.run("ap")
        with pytest.raises(ConfigError, match=r"Serve\(data="):
            await runs.run("app", data_ref=7)


async def test_a_stop_has_its_reason_and_partial_output(cluster):
    async def halt(ctx):
        ctx.stop("enough")

    async with cluster.serving(Workflow("both", echo, halt)):
        result = await cluster.runs.run("app", "half")
    assert (result.status, result.reason, result.partial) == ("stopped", "enough", "half")


async def test_a_cancel_cuts_the_request(cluster):
    stall = Stall()
    async with cluster.serving(agent(stall.wait)):
        run_id = await cluster.runs.start("app", "Go.")
        await stall.reached.wait()
        await cluster.runs.cancel(run_id)
        result = await cluster.runs.result(run_id)
        await cluster.runs.cancel(run_id)
    assert (result.status, result.usage.chat_calls, stall.cut) == ("cancelled", 1, True)


async def test_a_cancel_cuts_the_making_of_data(cluster):
    stall = Stall()
    async with cluster.serving(echo, data=stall.wait):
        run_id = await cluster.runs.start("app")
        await stall.reached.wait()
        await cluster.runs.cancel(run_id)
        assert (await cluster.runs.result(run_id)).status == "cancelled"
    assert stall.cut


async def test_a_run_cancelled_before_any_worker_is_up_never_runs(cluster):
    model = ScriptedProvider()
    await cluster.runs.cancel(run_id := await cluster.runs.start("app", "Go."))
    async with cluster.serving(Agent("idle", provider=model)):
        assert (await cluster.runs.result(run_id)).status == "cancelled"
    assert not model.requests


async def test_terminating_the_workflow_cuts_the_run(cluster):
    stall = Stall()
    async with cluster.serving(agent(stall.wait)):
        run_id = await cluster.runs_with(heartbeat_timeout=2).start("app", "Go.")
        await stall.reached.wait()
        await cluster.client.get_workflow_handle(f"thena:{run_id}").terminate()
        with pytest.raises(RunError, match="Terminated"):
            await cluster.runs.result(run_id)
        await cluster.until(lambda: stall.cut)


@pytest.mark.parametrize("error", [ProviderError("Busy.", retryable=True), JournalError("Down.")])
async def test_what_can_pass_is_retried(cluster, error):
    async with cluster.serving(agent(tool_call("add", a=1, b=2), error, "3", tools=[add])):
        result = await cluster.runs.run("app", "Add.")
    assert (result.output, result.usage.tool_calls) == ("3", 1)


async def test_retries_have_a_bound_and_a_failed_run_can_be_resumed(cluster):
    busy = ProviderError("Busy.", status=429, retryable=True)
    runs = cluster.runs_with(max_attempts=2)
    async with cluster.serving(agent(busy, busy, "At last.")):
        for _ in range(2):
            with pytest.raises(ProviderError, match="Busy") as raised:
                await runs.run("app", "Go.", run_id="bound")
        assert (raised.value.status, raised.value.result.usage.chat_calls) == (429, 2)
        assert (await runs.run("app", "Go.", run_id="bound", resume=True)).output == "At last."


async def test_what_cannot_pass_is_not_retried(cluster):
    errors = [
        (ConfigError("Wrong."), ConfigError),
        (MismatchError("Wrong."), MismatchError),
        (LimitError("Wrong."), LimitError),
        (ProviderError("Wrong.", status=400), ProviderError),
        (KeyError("Wrong."), RunError),
        (SystemExit("Wrong."), RunError),
    ]
    tried = []

    async def fail(ctx):
        tried.append(ctx.prompt)
        raise errors[ctx.prompt][0]

    async with cluster.serving(fail):
        for number, (error, expected) in enumerate(errors):
            with pytest.raises(expected, match="Wrong") as raised:
                await cluster.runs.run("app", number)
            assert raised.value.result.reason == type(error).__name__
    assert tried == list(range(len(errors)))
    assert raised.value.kind == "SystemExit" and "in fail" in raised.value.__notes__[0]


@activity.defn
async def greet(name: str) -> str:
    return f"Hello, {name}."


@workflow.defn(sandboxed=False)
class Greeting:
    @workflow.run
    async def run(self, name: str) -> str:
        limit = timedelta(seconds=30)
        return await workflow.execute_activity(greet, name, start_to_close_timeout=limit)


async def test_it_joins_a_worker_with_its_own_work_and_converter(cluster):
    async def confirm(ctx):
        return ctx.pause("Sure?")

    client = await Client.connect(cluster.address, data_converter=pydantic_data_converter)
    own = {"workflows": [Greeting], "activities": [greet], "task_queue": cluster.queue}
    runs = Runs(client, cluster.queue)
    async with Thena(confirm, journal=cluster.database) as app:
        async with Worker(client, **own, plugins=[Serve({"app": app})]):
            paused = await runs.run("app")
            await runs.answer(paused.run_id, {paused.pending[0].id: "Ada"})
            name = (await runs.result(paused.run_id)).output
            said = await client.execute_workflow(
                Greeting.run, name, id="own", task_queue=cluster.queue
            )
    assert said == "Hello, Ada."
