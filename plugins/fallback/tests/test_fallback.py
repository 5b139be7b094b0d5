import asyncio
import io
import json

import attrs
import pytest
from kit import Stall, add, plugin, run
from standin import closed_port

from thena_budget import Budget
from thena_core import Agent, ConfigError, Price, ProviderError, Sampling, Thena, Usage
from thena_core.testing import ScriptedProvider, tool_call
from thena_fallback import Fallback
from thena_http.testing import Server, drop, sse, status
from thena_log import Log
from thena_openai import OpenAI
from thena_report import Report

ADD = tool_call("add", a=1, b=1)
USAGE = Usage(input_tokens=100, output_tokens=100)


def down(message="overloaded"):
    return ProviderError(message, status=503, retryable=True)


def host(provider, **options):
    return Agent("host", provider=provider, tools=[add], **options)


def served(server, **settings):
    return OpenAI("m", base_url=getattr(server, "url", server), http={"retries": 0}, **settings)


def answer(text):
    return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}


def delta(text, finish=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish}]}


@pytest.mark.parametrize(
    "written",
    [
        lambda backup: [backup],
        lambda backup: backup,
        lambda backup: "named:backup",
        lambda backup: lambda ctx: backup,
        lambda backup: {"providers": [backup], "rest_seconds": 5},
        lambda backup: {"providers": ["named:backup", lambda ctx: 1 / 0]},
        lambda backup: {"providers": backup},
        lambda backup: Fallback([backup]),
    ],
)
async def test_every_way_to_write_it(written):
    backup = ScriptedProvider("Hello.")
    named = plugin(thena_provider=lambda name, model: backup)
    result = await run(host(ScriptedProvider(down())), plugins=[named], fallback=written(backup))
    assert (result.output, result.usage.chat_calls) == ("Hello.", 2)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (True, "Name the providers"),
        ("qwen3", "plugin:model"),
        ([None], "Got NoneType"),
        (OpenAI, "Got OpenAI"),
        ({"providers": ["a:b"], "rest_seconds": -1}, "0 or more"),
        ({"provider": ["a:b"]}, "providers"),
    ],
)
def test_a_wrong_option_is_refused_at_once(written, said):
    with pytest.raises(ConfigError, match=said):
        Thena(host(ScriptedProvider()), fallback=written)


async def test_a_misspelt_name_fails_before_any_outage():
    with pytest.raises(ConfigError, match="Did you mean 'openai'"):
        await run(host(ScriptedProvider("Hello.")), fallback="opneai:m")


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: status(503),
        lambda: status(429),
        lambda: status(429, {"error": {"message": "Pay.", "code": "insufficient_quota"}}),
        lambda: status(402),
    ],
)
async def test_an_outage_or_a_used_up_quota_moves_on(refusal):
    async with Server(refusal()) as first, Server(answer("Hello.")) as second:
        result = await run(host(served(first)), fallback=[served(closed_port()), served(second)])
    assert result.output == "Hello."


@pytest.mark.parametrize("code", [400, 401, 403, 404, 413, 422])
async def test_a_mistake_is_not_hidden(code):
    backup = ScriptedProvider("Hello.")
    async with Server(status(code)) as first:
        with pytest.raises(ProviderError) as caught:
            await run(host(served(first)), fallback=backup)
    assert (caught.value.status, backup.requests) == (code, [])


async def test_the_error_names_each_cause_and_a_backups_mistake_ends_the_search():
    wrong_key, last = ProviderError("bad key", status=401), ScriptedProvider("Hello.")
    backups = [ScriptedProvider(down("busy"), model="b"), ScriptedProvider(wrong_key, model="c")]
    with pytest.raises(ProviderError) as caught:
        await run(host(ScriptedProvider(down(), model="a")), fallback=[*backups, last])
    assert str(caught.value).splitlines()[1:] == [
        "- scripted:a: overloaded",
        "- scripted:b (fallback 1): busy",
        "- scripted:c (fallback 2): bad key",
    ]
    assert caught.value.__cause__.exceptions[-1] is wrong_key
    assert (caught.value.result.usage.chat_calls, last.requests) == (3, [])


@pytest.mark.parametrize(
    ("halt", "ended"), [(lambda ctx: ctx.stop(), "stopped"), (lambda ctx: ctx.pause(), "paused")]
)
async def test_a_stop_or_a_pause_is_no_outage(halt, ended):
    seen = []
    inner = plugin(60, thena_chat=lambda ctx, request: seen.append(request) or halt(ctx))
    result = await run(host(ScriptedProvider()), plugins=[inner], fallback=ScriptedProvider("Hi."))
    assert (result.status, len(seen)) == (ended, 1)


async def test_cancellation_is_no_outage():
    stall, backup = Stall(), ScriptedProvider("Hello.")
    async with Thena(host(ScriptedProvider(stall.wait)), fallback=backup) as app:
        running = app.start("go")
        await stall.reached.wait()
        running.cancel()
        assert ((await running).status, backup.requests) == ("cancelled", [])


async def test_a_budget_counts_attempts():
    backup = ScriptedProvider("Hello.")
    budget = {"max_chat_calls": 1}
    result = await run(host(ScriptedProvider(down())), fallback=backup, budget=budget)
    assert (result.status, backup.requests) == ("stopped", [])


@pytest.mark.parametrize("observe", [False, True])
async def test_each_attempt_has_its_own_price_and_sampling(observe):
    dear, cheap = Price(input=5000, output=5000), Price(input=500, output=500)
    first = ScriptedProvider(ADD, down(), usage=USAGE, price=dear, sampling=Sampling(top_k=7))
    backup = ScriptedProvider(ADD, "2", usage=USAGE, price=cheap, sampling=Sampling(seed=3))
    agent = host(first, sampling=Sampling(temperature=0))
    plugins = [Fallback(backup), Budget(max_cost_usd=2)]
    result = await run(agent, plugins=plugins, observe=observe)
    assert (result.output, result.usage.cost_usd) == ("2", pytest.approx(1.2))
    assert backup.requests[0].sampling == Sampling(temperature=0, seed=3)


async def test_the_log_and_the_report_show_each_attempt(tmp_path):
    stream, report = io.StringIO(), Report(dir=tmp_path, format="json")
    first = ScriptedProvider(down("busy: password=hunter2hunter2"), model="big")
    plugins = [Log(stream=stream), report, Fallback(ScriptedProvider("Hello.", model="small"))]
    await run(host(first), plugins=plugins)
    document = json.dumps(json.loads(next(tmp_path.rglob("report.json")).read_text()))
    for shown in (stream.getvalue(), document):
        assert "scripted:big" in shown and "ProviderError: busy" in shown
        assert "scripted:small (fallback 1)" in shown and "hunter2" not in shown


async def test_half_an_answer_does_not_run_into_the_next():
    heard = asyncio.Event()

    async def drop_once_heard(request):
        await heard.wait()
        await drop(request)

    cut = sse(delta("The sum is 4"), done=False, then=drop_once_heard)
    async with Server(cut) as first, Server(sse(delta("2 it"), delta(" is.", "stop"))) as second:
        async with Thena(host(served(first)), fallback=served(second)) as app:
            running, text = app.start("go"), ""
            async for piece in running.text():
                text += piece
                heard.set()
            late = [piece async for piece in running.text()]
            events = [each async for each in running.events() if each.phase in ("text", "reset")]
    assert text == "The sum is 4\n\n2 it is."
    assert [event.content for event in events] == ["The sum is 4", None, "2 it", " is."]
    assert "".join(late) == (await running).output == "2 it is."


async def test_a_provider_that_failed_rests_for_that_run_alone():
    first, backup = ScriptedProvider(down(), "first"), ScriptedProvider(ADD, ADD, "backup")
    async with Thena(host(first), fallback=backup) as app:
        assert [(await app.run("go")).output for _ in range(2)] == ["backup", "first"]


async def test_after_its_rest_a_provider_is_asked_again():
    first = ScriptedProvider(down(), "first")
    result = await run(host(first), fallback=Fallback(ScriptedProvider(ADD), rest_seconds=0))
    assert result.output == "first"


async def test_a_resting_provider_is_the_last_resort():
    first, backup = ScriptedProvider(down(), ADD, "first"), ScriptedProvider(ADD, down())
    assert (await run(host(first), fallback=backup)).output == "first"


async def test_overlapping_tenants_do_not_move_each_other():
    moved = asyncio.Event()

    async def once_the_other_has_moved(request):
        await moved.wait()
        return ADD

    shared = ScriptedProvider(once_the_other_has_moved, down(), "shared")
    backups = {"a": None, "b": ScriptedProvider(lambda request: moved.set() or "backup")}
    async with Thena(host(shared), fallback=lambda ctx: backups[ctx.data]) as app:
        results = await asyncio.gather(app.run("go", data="a"), app.run("go", data="b"))
    assert [result.output for result in results] == ["shared", "backup"]


async def test_the_provider_that_failed_is_not_tried_again_under_another_spelling():
    async with Server(status(503), answer("Hello.")) as server:
        first = served(server, api_key="one")
        listed = [first, "openai:m", attrs.evolve(first, sampling=Sampling(seed=1))]
        listed.append(served(server, api_key="two"))
        openai = {"base_url": server.url + "/", "api_key": "one"}
        result = await run(host(first), fallback=listed, openai=openai)
    keys = [request.headers["authorization"] for request in server.requests]
    assert (result.output, keys) == ("Hello.", ["Bearer one", "Bearer two"])


async def test_an_agents_list_replaces_the_apps():
    of_app = ScriptedProvider("app")
    own = host(ScriptedProvider(down()), plugins=[Fallback(ScriptedProvider("agent"))])
    assert (await run(own, fallback=of_app)).output == "agent"
    with pytest.raises(ProviderError, match=r"^overloaded$"):
        await run(host(ScriptedProvider(down()), plugins=[Fallback([])]), fallback=of_app)
