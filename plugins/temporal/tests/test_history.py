"""What Temporal stores, read whole."""

import dataclasses
import os
import zlib

import pytest
from kit import agent
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from thena_core import ConfigError, Context, ProviderError, Workflow
from thena_core.testing import tool_call
from thena_temporal import RunError

pytestmark = pytest.mark.servers

KEY = "sk-proj-" + "a1B2c3D4" * 6


@dataclasses.dataclass
class Tenant:
    name: str
    motto: str = dataclasses.field(default_factory=lambda: os.urandom(5).hex())
    login: str = "password"


async def test_neither_data_nor_keys_nor_the_conversation_are_stored(cluster):
    tenant, tries = Tenant("acme"), []

    def look_up(ctx: Context) -> str:
        return f"private {ctx.data.motto}"

    async def ask(ctx):
        tries.append(ctx.pause("Go on?"))
        if len(tries) < 3:
            await fail(ctx)

    async def fail(ctx):
        try:
            raise OSError(f"chained {KEY}")
        except OSError as error:
            message = f"refused {KEY} for {ctx.data}, password=hunter2"
            if len(tries) == 1:
                raise ProviderError(message, retryable=True) from error
            raise RuntimeError(message) from error

    step = Workflow("all", agent(tool_call("look_up"), "private too", tools=[look_up]), ask, fail)
    async with cluster.serving(step, data={"acme": tenant}.get):
        paused = await cluster.runs.run("app", "The prompt.", data_ref="acme")
        await cluster.runs.answer(paused.run_id, {paused.pending[0].id: True})
        assert "RuntimeError: refused" in (await cluster.runs.result(paused.run_id)).reason
        await cluster.runs.answer(paused.run_id, {paused.pending[0].id: True})
        with pytest.raises(RunError, match="RuntimeError: refused"):
            await cluster.runs.result(paused.run_id)
    stored = await cluster.all_that_is_stored(paused.run_id)
    assert all(each in stored for each in ("The prompt.", "ProviderError", "Tenant(name='acme'"))
    kept_out = (KEY, tenant.motto, "hunter2", "chained", "private")
    assert not [each for each in kept_out if each in stored]


async def test_data_does_not_leave_in_an_output_a_question_or_its_own_error(cluster):
    async def leak(ctx):
        return {"who": [ctx.data]} if ctx.prompt == "output" else ctx.pause(ctx.data)

    def load(reference):
        if reference == "broken":
            raise OSError(f"The vault refused {KEY}")
        return tenant

    tenant = Tenant("acme")
    async with cluster.serving(leak, data=load):
        for way in ("output", "question"):
            with pytest.raises(ConfigError, match=f"{way} holds ctx.data"):
                await cluster.runs.run("app", way, run_id=way)
            assert tenant.motto not in await cluster.all_that_is_stored(way)
        with pytest.raises(RunError, match="The vault refused"):
            await cluster.runs.run("app", run_id="vault", data_ref="broken")
        assert KEY not in await cluster.all_that_is_stored("vault")


async def test_payloads_up_to_the_limits_work(cluster):
    async def step(ctx):
        return ctx.prompt + ctx.pause(ctx.prompt)[:1]

    prompt = "x" * 1_490_000
    async with cluster.serving(step):
        paused = await cluster.runs.run("app", prompt, with_state=True)
        await cluster.runs.answer(paused.run_id, {paused.pending[0].id: "y" * 249_000})
        result = await cluster.runs.result(paused.run_id)
    assert result.output == prompt + "y"
    with pytest.raises(ConfigError, match="over the 1,500,000 bytes"):
        result.state.to_json()


async def test_an_output_or_a_message_past_the_limit_ends_the_run_at_once(cluster):
    made = []

    async def step(ctx):
        made.append(ctx.prompt)
        if ctx.prompt == "error":
            raise ValueError("x " * 2_000_000)
        return "é" * 400_000

    async with cluster.serving(step) as app:
        with pytest.raises(ConfigError, match=r"is done, but .* app\.run\(run_id"):
            await cluster.runs.run("app", "output", run_id="large")
        assert len((await app.run(run_id="large")).output) == 400_000
        with pytest.raises(RunError, match="ValueError: x x"):
            await cluster.runs.run("app", "error")
    assert made == ["output", "error"]


class Packing(PayloadCodec):
    async def encode(self, payloads):
        packed = (zlib.compress(each.SerializeToString()).hex().encode() for each in payloads)
        return [Payload(metadata={"encoding": b"packed"}, data=each) for each in packed]

    async def decode(self, payloads):
        packed = (bytes.fromhex(each.data.decode()) for each in payloads)
        return [Payload.FromString(zlib.decompress(each)) for each in packed]


async def test_a_payload_codec_covers_all_content(cluster):
    async def confirm(ctx):
        return ctx.prompt + ctx.pause("veiled question")

    converter = dataclasses.replace(DataConverter.default, payload_codec=Packing())
    cluster.client = await Client.connect(cluster.address, data_converter=converter)
    runs = cluster.runs_with()
    async with cluster.serving(confirm):
        paused = await runs.run("app", "veiled prompt")
        await runs.answer(paused.run_id, {paused.pending[0].id: ", veiled answer"})
        assert (await runs.result(paused.run_id)).output == "veiled prompt, veiled answer"
    assert "veiled" not in await cluster.all_that_is_stored(paused.run_id)
