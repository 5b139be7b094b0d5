import asyncio
import subprocess
import sys

import pytest
from aiohttp import web
from kit import Stall, add, agent, plugin, reply, run
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from thena_core import (
    Agent,
    ConfigError,
    Context,
    LimitError,
    ProviderError,
    Sampling,
    Thena,
    ThenaError,
    ToolError,
    Usage,
    Workflow,
    loop,
    parallel,
)
from thena_core.testing import ScriptedProvider, tool_call
from thena_http.testing import Server
from thena_openai import OpenAI
from thena_otel import OTel

ADD = tool_call("add", a=1, b=1)
USAGE = Usage(input_tokens=100, output_tokens=7, cached_tokens=60, cache_write_tokens=30)
TOKENS, SECONDS = "gen_ai.client.token.usage", "gen_ai.client.operation.duration"


def errors(sdk):
    failed = (span for span in sdk.spans() if span.status.status_code == StatusCode.ERROR)
    return [(span.name, span.attributes["error.type"]) for span in failed]


async def test_the_tree_has_the_conventions_names(sdk):
    async def tidy(ctx):
        return "Tidy."

    once = loop(agent(ADD, "2", tools=[add]), until=lambda ctx: True)
    await run(Workflow("flow", once, tidy), otel=sdk.with_content)
    in_agent = "invoke_workflow flow > loop > invoke_agent agent"
    assert sdk.paths() == [
        "invoke_workflow flow",
        "invoke_workflow flow > loop",
        in_agent,
        *[f"{in_agent} > chat scripted"] * 2,
        f"{in_agent} > execute_tool add",
        "invoke_workflow flow > step tidy",
    ]
    assert all((s.kind == SpanKind.CLIENT) == s.name.startswith("chat") for s in sdk.spans())
    used = {key for span in sdk.spans() for key in span.attributes if key.startswith("gen_ai")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert sdk.spans("invoke_agent")[0].attributes["gen_ai.provider.name"] == "scripted"


async def test_a_chat_span_describes_a_real_call(sdk):
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 1,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    choice = {"message": {"content": "Hi."}, "finish_reason": "stop"}
    async with Server({"model": "m-2026", "choices": [choice], "usage": usage}) as server:
        settings = {"sampling": {"temperature": 1, "seed": 3}, "price": {"input": 0, "output": 1e6}}
        model = OpenAI("m", base_url=server.url, **settings)
        host = Agent("host", provider=model, sampling=Sampling(temperature=0, stop="END"))
        await run(host, run_id="first", otel=sdk.option)
    attributes = dict(sdk.spans("chat m")[0].attributes)
    attributes.pop("gen_ai.usage.cache_creation.input_tokens", None)
    assert attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 0.0,
        "gen_ai.request.seed": 3,
        "gen_ai.request.stop_sequences": ("END",),
        "gen_ai.response.model": "m-2026",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 1,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "server.address": "127.0.0.1",
        "server.port": int(server.url.rpartition(":")[2]),
        "thena.cost_usd": 1.0,
        "thena.run.id": "first",
        "thena.node.id": "host/chat",
    }


async def test_each_fallback_attempt_is_a_span_and_only_answers_count_tokens(sdk):
    big = ScriptedProvider(ProviderError("busy", status=529, retryable=True), model="big")
    small = ScriptedProvider("Hi.", model="small", usage=USAGE)
    await run(Agent("host", provider=big), fallback=small, otel=sdk.option)
    assert sdk.paths()[1:] == ["invoke_agent host > chat big", "invoke_agent host > chat small"]
    assert errors(sdk) == [("chat big", "529")]
    assert sdk.spans("chat small")[0].attributes["gen_ai.usage.cache_creation.input_tokens"] == 30
    tokens, seconds = sdk.points(TOKENS), sdk.points(SECONDS)
    assert {p.attributes["gen_ai.token.type"]: p.sum for p in tokens} == {"input": 100, "output": 7}
    assert [point.attributes.get("error.type") for point in seconds] == ["529", None]
    assert (*tokens[0].explicit_bounds[:3], tokens[0].explicit_bounds[-1]) == (1, 4, 16, 67108864)
    assert (*seconds[0].explicit_bounds[:2], seconds[0].explicit_bounds[-1]) == (0.01, 0.02, 81.92)


async def test_an_answer_from_a_cache_counts_no_tokens(sdk):
    cache = plugin(thena_chat=lambda: reply("Hi.", usage=USAGE))
    await run(agent(), plugins=[cache], otel=sdk.option)
    assert (sdk.paths(), sdk.points(TOKENS)) == (["invoke_agent agent"], [])


async def test_an_invalid_call_in_a_cached_reply_shows(sdk):
    replies = iter([*[reply("", tool_call("add"), ADD)] * 2, reply("Done.")])
    cache = plugin(thena_chat=lambda: next(replies))
    await run(agent(tools=[add]), plugins=[cache], otel=sdk.option)
    assert errors(sdk) == [("execute_tool add", "invalid_call")] * 2
    assert len(sdk.spans("execute_tool")) == 4


async def test_two_plugins_do_not_count_twice(sdk):
    await run(agent("Hi.", plugins=[OTel(**sdk.option)]), otel=sdk.option)
    assert sdk.paths() == ["invoke_agent agent", "invoke_agent agent > chat scripted"]


@pytest.mark.parametrize("way", ["run", "start", "run_sync"])
async def test_spans_hang_under_the_hosts_and_a_tools_own_under_the_tools(sdk, way):
    async def query():
        await asyncio.sleep(0)
        sdk.tracer.start_span("async work").end()

    def crunch():
        sdk.tracer.start_span("thread work").end()

    turn = [[tool_call("query"), tool_call("crunch")], "Done."]
    async with Thena(agent(*turn * 2, tools=[query, crunch]), otel=sdk.option) as app:
        for host in ("first", "second"):
            with sdk.tracer.start_as_current_span(host):
                app.run_sync("go") if way == "run_sync" else await getattr(app, way)("go")
    assert [path for path in sdk.paths() if path.endswith("work")] == [
        f"{host} > invoke_agent agent > execute_tool {end} work"
        for host in ("first", "second")
        for end in ("crunch > thread", "query > async")
    ]


async def test_overlapping_runs_and_branches_never_mix(sdk):
    everyone = asyncio.Barrier(4)

    async def meet(ctx: Context):
        await everyone.wait()
        sdk.tracer.start_span(f"{ctx.data} {ctx.agent.name}").end()

    def branch(name):
        def script(ctx):
            return ScriptedProvider(tool_call("meet"), "Done.")

        return Agent(name, provider=script, tools=[meet])

    async def request(host):
        with sdk.tracer.start_as_current_span(host):
            await app.run("go", data=host, run_id="same")

    async with Thena(parallel(branch("a"), branch("b")), otel=sdk.option) as app:
        await asyncio.gather(request("x"), request("y"))
    assert [path for path in sdk.paths() if "meet >" in path] == [
        f"{host} > parallel > invoke_agent {name} > execute_tool meet > {host} {name}"
        for host in "xy"
        for name in "ab"
    ]
    assert errors(sdk) == []


async def test_calls_that_fail_or_never_reach_their_tool_all_show_once(sdk):
    async def broken():
        raise KeyError("x")

    def guard(call, call_next):
        if call.arguments.get("a") == 13:
            raise ToolError("Unlucky.")
        return call_next(call)

    turn = [tool_call("add", a="one", b=1), tool_call("made_up"), tool_call("broken"), ADD]
    host = agent(turn, tool_call("add", a=13, b=1), "Done.", tools=[add, broken])
    await run(host, plugins=[plugin(thena_tool_call=guard)], otel=sdk.option)
    assert len(sdk.spans("execute_tool")) == 5
    assert sorted(errors(sdk)) == [
        ("execute_tool add", "ToolError"),
        ("execute_tool add", "invalid_call"),
        ("execute_tool broken", "tool_error"),
        ("execute_tool unknown_tool", "invalid_call"),
    ]
    assert all(path.startswith("invoke_agent agent") for path in sdk.paths())


async def test_an_invalid_call_that_ends_the_run_shows(sdk):
    with pytest.raises(LimitError):
        await run(agent(tool_call("add"), tools=[add], max_fails=1), otel=sdk.option)
    assert errors(sdk) == [
        ("execute_tool add", "invalid_call"),
        ("invoke_agent agent", "LimitError"),
    ]


async def test_what_a_journal_replays_does_not_show_twice(sdk, tmp_path):
    async def ask(ctx: Context):
        return ctx.pause()

    host = agent([ADD, tool_call("add")], tool_call("ask"), "Done.", tools=[add, ask])
    async with Thena(host, journal=tmp_path / "journal.db", otel=sdk.option) as app:
        paused = await app.run("go", run_id="one")
        await app.run(run_id="one", answers={paused.pending[0].id: "Yes."})
    assert (len(sdk.spans("chat")), len(sdk.spans("execute_tool add"))) == (3, 2)


@pytest.mark.parametrize("ended", ["stopped", "paused", "cancelled"])
async def test_a_stop_a_pause_and_cancellation_are_not_errors(sdk, ended):
    async def halt(ctx: Context):
        if ended == "cancelled":
            running.cancel()
            await Stall().wait()
        ctx.stop() if ended == "stopped" else ctx.pause()

    async with Thena(agent([tool_call("halt"), ADD], tools=[halt, add]), otel=sdk.option) as app:
        running = app.start("go")
        assert (await running).status == ended
    assert errors(sdk) == []
    for name in ("execute_tool halt", "invoke_agent"):
        assert sdk.spans(name)[0].attributes["thena.status"] == ended


async def test_a_budget_that_raises_is_an_error_and_its_refused_call_no_span(sdk):
    with pytest.raises(ThenaError):
        await run(agent(), budget={"max_chat_calls": 0, "mode": "raise"}, otel=sdk.option)
    assert (len(sdk.spans()), errors(sdk)) == (1, [("invoke_agent agent", "BudgetExceededError")])


@pytest.mark.parametrize("method", ["on_start", "_on_ending", "on_end"])
async def test_a_failing_processor_costs_no_run_and_logs_nothing_of_it(sdk, method, caplog):
    def fail(*_, **__):
        raise OSError("broken")

    sdk.tracers.add_span_processor(type("Broken", (SpanProcessor,), {method: fail})())
    assert (await run(agent(ADD, "2", tools=[add]), otel=sdk.option)).output == "2"
    with pytest.raises(ProviderError):
        await run(agent(tool_call("add"), ProviderError("secret"), tools=[add]), otel=sdk.option)
    assert "OSError" in caplog.text and "secret" not in caplog.text


async def test_a_tracer_that_raises_costs_no_run_and_is_logged_once(sdk, monkeypatch, caplog):
    monkeypatch.setattr(sdk.tracers.sampler, "should_sample", lambda *_: 1 / 0)
    assert (await run(agent(ADD, "2", tools=[add]), otel=sdk.option)).output == "2"
    assert [message.split()[3] for message in caplog.messages] == ["ZeroDivisionError,"]


@pytest.mark.parametrize("status", [200, 400])
async def test_a_real_exporter_reaches_a_receiver_and_its_refusal_costs_no_run(sdk, status):
    received = ExportTraceServiceRequest()

    async def receive(request):
        received.MergeFromString(await request.read())
        return web.Response(status=status, content_type="application/x-protobuf")

    receiver = web.Application()
    receiver.router.add_post("/v1/traces", receive)
    runner = web.AppRunner(receiver)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{runner.addresses[0][1]}/v1/traces")
    sdk.tracers.add_span_processor(BatchSpanProcessor(exporter))
    odd = tool_call("add", a="\ud800", b=1)
    result = await run(agent(odd, ADD, "Zwei ✓", tools=[add]), otel=sdk.with_content)
    await asyncio.to_thread(sdk.tracers.shutdown)
    await runner.cleanup()
    spans = [span for each in received.resource_spans for span in each.scope_spans[0].spans]
    assert result.output == "Zwei ✓" and "Zwei ✓".encode() in received.SerializeToString()
    assert [(span.name, len(span.attributes)) for span in spans] == [
        (span.name, len(span.attributes)) for span in sdk.spans()
    ]
    assert len(spans) == 6


def test_true_does_nothing_until_a_global_sdk_is_set_up():
    program = """if True:
        import sys
        from thena_core import Agent, Thena
        from thena_core.testing import ScriptedProvider
        app = Thena(Agent("host", provider=ScriptedProvider("One.", "Two.")), otel=True)
        print(app.run_sync("go").output, "opentelemetry.sdk" in sys.modules)
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        exporter = export.ConsoleSpanExporter(formatter=lambda span: span.name + "\\n")
        trace.set_tracer_provider(tracers := TracerProvider())
        tracers.add_span_processor(export.SimpleSpanProcessor(exporter))
        app.run_sync("go")
    """
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["One. False", "chat scripted", "invoke_agent host"]


def test_a_wrong_setting_is_refused_at_once(sdk):
    with pytest.raises(ConfigError, match="TracerProvider"):
        Thena(agent(), otel={"tracer_provider": sdk.tracer})
    with pytest.raises(ConfigError, match="MeterProvider"):
        OTel(meter_provider=sdk.tracers)
    with pytest.raises(ConfigError, match="True or False"):
        OTel(content="false")
