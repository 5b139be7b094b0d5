"""The server and what it sends, read as the page reads it."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import aiohttp
import attrs
import pytest
from kit import Stall, add, agent, reply
from yarl import URL

from thena_core import ConfigError, Price, ProviderError, Thena, Usage, Workflow, loop, parallel
from thena_core.testing import ScriptedProvider, tool_call
from thena_live import Live

KEY = "sk-ant-api03-" + "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z" * 3


@pytest.fixture
def live():
    return Live(port=0, announce=False)


class Page:
    def __init__(self, channel):
        self.channel, self.runs, self.raw, self.update = channel, {}, [], None

    async def read(self):
        if self.update:
            await self.channel.send_str("next")
        message = await self.channel.receive(timeout=30)
        self.raw.append(message.data)
        self.update = message.json()
        for change in self.update["runs"]:
            nodes = self.runs.get(change["key"], {}).get("nodes", {})
            for number in change["gone"]:
                del nodes[number]
            nodes.update({node["number"]: node for node in change["nodes"]})
            self.runs[change["key"]] = {**change, "nodes": nodes}
        self.runs = {key: self.runs[key] for key in self.update["kept"] if key in self.runs}

    async def catch_up(self):
        await self.read()
        while self.update["more"]:
            await self.read()
        return list(self.runs.values())


@asynccontextmanager
async def opened(url, **options):
    async with aiohttp.ClientSession() as session:
        updates = URL(url).with_path("/updates", keep_query=True)
        async with session.ws_connect(updates, max_msg_size=0, **options) as channel:
            yield Page(channel)


async def seen(live):
    async with opened(live.url) as page:
        return await page.catch_up()


async def shown(live, step, **options):
    async with Thena(step, live=live, **options) as app:
        await app.run("go")
        [run] = await seen(live)
    return run


def by_id(run):
    return {node["id"]: node for node in run["nodes"].values()}


def outputs(runs):
    return [run["nodes"][1]["content"].get("output") for run in runs]


async def echo(ctx):
    return ctx.prompt


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", URL(url).port)) == 0


async def test_the_address_is_printed_once_and_only_exists_once_open(capsys):
    app = Thena(echo, live={"port": 0})
    live = app.plugin(Live)
    with pytest.raises(ConfigError, match="async with app"):
        _ = live.url
    for _ in range(2):
        async with app:
            await app.run("a")
            assert is_listening(live.url)
        assert not is_listening(live.url)
    assert capsys.readouterr() == ("", f"Thena live: {live.url}\n")
    assert live.url.startswith("http://127.0.0.1:")
    assert live.token not in repr(live)
    assert live.token != Live().token


@pytest.mark.parametrize(
    "wrong", [{"port": -1}, {"port": 65536}, {"max_runs": 0}, {"token": "short"}, {"port": "80"}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        Live(**wrong)


async def test_a_port_in_use_is_a_clear_error_and_the_app_works_once_it_is_free(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        app = Thena(echo, live={"port": port, "announce": False})
        with pytest.raises(ConfigError, match=f'port {port}: it is in use.*"port": 0'):
            await app.run("a")
    async with app:
        assert (await app.run("a")).output == "a"
    assert capsys.readouterr().err == ""


async def test_runs_that_overlap_each_get_a_page_by_default(capsys):
    together = asyncio.Barrier(2)

    async def step(ctx):
        await together.wait()
        url = ctx.plugin(Live).url
        return url, [run["id"] for run in await seen(ctx.plugin(Live))]

    async with Thena(step) as app:
        results = await asyncio.gather(*(app.run(live=True, run_id=id) for id in "ab"))
    urls, shown_ids = zip(*(result.output for result in results), strict=True)
    assert shown_ids == (["a"], ["b"])
    assert capsys.readouterr().err.splitlines() == [f"Thena live: {url}" for url in urls]


def test_one_server_for_threads_loops_and_apps(live):
    with Thena(echo, live=live) as first, Thena(echo, plugins=[live]) as second:
        url = live.url
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(first.run_sync, "ab"))
            list(pool.map(lambda prompt: asyncio.run(first.run(prompt)), "cd"))
        first.close()
        second.run_sync("e")
        assert sorted(outputs(asyncio.run(seen(live)))) == list("abcde")
        assert live.url == url
    assert not is_listening(url)


def test_loops_that_come_and_go_do_not_clash_and_keep_the_runs(live):
    app = Thena(echo, live=live)
    asyncio.run(app.run("first"))
    url = live.url
    assert not is_listening(url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda prompt: asyncio.run(app.run(prompt)), "abcdefghijkl"))
    with app:
        assert sorted(outputs(asyncio.run(seen(live)))) == sorted(["first", *"abcdefghijkl"])
        assert live.url == url


async def test_as_a_runs_option_it_lasts_for_the_run_and_sends_its_end():
    stall, found = Stall(), []

    async def step(ctx):
        found.append(ctx.plugin(Live).url)
        await stall.wait()

    async with Thena(step) as app:
        run = app.start(live={"port": 0, "announce": False})
        await stall.reached.wait()
        async with opened(found[0]) as page:
            await page.catch_up()
            run.cancel()
            while not page.update["last"]:
                await page.read()
        await run
        assert page.runs[1]["nodes"][1]["status"] == "cancelled"
        assert not is_listening(found[0])


async def test_on_an_agent_each_of_its_turns_is_a_run(live):
    watched = agent("a", "b", plugins=[live])
    async with Thena(Workflow("flow", watched, echo, watched)) as app:
        await app.run("go")
        runs = await seen(live)
    assert [list(by_id(run)) for run in runs] == [
        ["flow/agent", "flow/agent/chat"],
        ["flow/agent#2", "flow/agent#2/chat"],
    ]


async def test_the_page_is_served_while_the_runs_loop_is_blocked(live):
    async def blocks(ctx):
        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, seen(live)).result()[0]["nodes"][1]["status"]

    async with Thena(blocks, live=live) as app:
        assert (await app.run()).output == "running"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_script_that_forks_and_never_closes_exits_cleanly_without_importing_aiohttp():
    script = """
import os, sys
from thena_core import Thena
async def step(ctx): return 1
app = Thena(step, live={"port": 0})
app.run_sync()
if os.fork():
    assert os.wait()[1] == 0
else:
    app.run_sync()
assert "aiohttp" not in sys.modules
"""
    flags = ["-X", "dev", "-W", "ignore::DeprecationWarning"]
    done = subprocess.run([sys.executable, *flags, "-c", script], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert (done.returncode, [line[:11] for line in lines]) == (0, ["Thena live:"] * 2), lines
    assert lines[0] != lines[1]


@pytest.mark.parametrize("path", ["/", "/updates"])
async def test_only_its_own_page_with_the_token_gets_an_answer(live, path):
    async with Thena(echo, live=live), aiohttp.ClientSession() as session:
        url = URL(live.url).with_path(path, keep_query=True)

        async def status(url, **headers):
            if path == "/":
                async with session.get(url, headers=headers) as response:
                    assert response.headers["Referrer-Policy"] == "no-referrer"
                    assert live.token not in await response.text()
                    return response.status
            try:
                async with session.ws_connect(url, headers=headers):
                    return 200
            except aiohttp.WSServerHandshakeError as error:
                return error.status

        assert await status(url, Origin=str(url.origin())) == 200
        assert await status(url, Host=f"localhost:{url.port}") == 200
        for token in ("", "é", live.token[:-1], live.token + "a"):
            assert await status(url.with_query(token=token)) == 403
        assert await status(url.with_query(None)) == 403
        for host in (f"other.example:{url.port}", f"127.0.0.1.example:{url.port}", "127.0.0.1"):
            assert await status(url, Host=host) == 403
        for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
            assert await status(url, Origin=origin) == 403


async def test_only_masked_text_is_sent(live):
    async def leak(password: str):
        return KEY

    model = agent(tool_call("leak", password="hunter2hunter2"), f"It is {KEY}", tools=[leak])
    async with Thena(model, live=live) as app, opened(live.url) as page:
        assert KEY in (await app.start(f"Use {KEY}", data="private-data")).output
        while not outputs(await page.catch_up()) or not outputs(page.runs.values())[0]:
            pass
    sent = "".join(page.raw)
    assert "It is " in sent
    assert [text for text in (KEY, "hunter2", "private-data") if text in sent] == []


async def test_what_happens_at_once_shares_a_stage_and_a_loop_numbers_its_rounds(live):
    calls = [tool_call("add", a=1, b=2)] * 2

    async def both(ctx):
        await asyncio.gather(ctx.run(naps), ctx.run(naps))
        await ctx.run(echo)

    async def naps(ctx):
        await asyncio.sleep(0)

    rounds = loop(echo, until=lambda ctx: False, max_iterations=2, on_exhausted=naps)
    flow = Workflow(
        "w", agent(calls, calls[0], "3", tools=[add]), parallel(echo, echo), both, rounds
    )
    nodes = (await shown(live, flow))["nodes"].values()

    def below(parent, field="stage"):
        return [node[field] for node in nodes if node["parent"] == parent]

    assert below("w") == [1, 2, 3, 4]
    assert below("w/agent") == [1, 2, 2, 3, 4, 5]
    assert below("w/parallel") == [0, 0]
    assert below("w/both") == [1, 1, 2]
    assert below("w/loop", "round") == [1, 2, None]


@pytest.mark.parametrize("price", [Price(input=1, output=2), None])
async def test_running_totals_are_the_kernels(live, price):
    usage = Usage(input_tokens=10, output_tokens=5)
    model = ScriptedProvider("a", ProviderError("Down."), "c", usage=usage, price=price)

    async def step(ctx):
        await ctx.map(agent(), ["a", "b", "c"], return_exceptions=True)
        return (await seen(live))[0]["usage"], attrs.asdict(ctx.usage)

    async with Thena(step, live=live) as app:
        ours, kernels = (await app.run(provider=model)).output
        assert ours == kernels == (await seen(live))[0]["usage"]
    assert (ours["chat_calls"], ours["input_tokens"]) == (3, 20)
    assert (ours["cost_usd"] is None) == (price is None)


async def test_a_run_id_that_is_used_again_gets_a_graph_of_its_own(live):
    async def ask(ctx):
        await asyncio.sleep(0)
        return await ctx.run(echo, ctx.prompt or ctx.pause("Sure?"))

    async with Thena(ask, live=live) as app:
        paused = await app.run(run_id="same")
        await app.run(run_id="same", answers={paused.pending[0].id: "yes"})
        await asyncio.gather(app.run("a", run_id="same"), app.run("b", run_id="same"))
        runs = await seen(live)
    said = [[node["content"].get("output") for node in run["nodes"].values()] for run in runs]
    assert said == [[None], ["yes", "yes"], ["a", "a"], ["b", "b"]]
    assert runs[0]["nodes"][1]["status"] == "paused"


async def test_a_note_from_a_foreign_thread_arrives_and_a_stray_task_does_not_run_for_ever(live):
    stall, strays = Stall(), []

    async def step(ctx):
        thread = threading.Thread(target=lambda: ctx.note(progress=1))
        thread.start()
        thread.join()
        strays.append(asyncio.create_task(ctx.run(stall.wait)))
        await stall.reached.wait()

    top, stray = (await shown(live, step))["nodes"].values()
    strays[0].cancel()
    await asyncio.wait(strays)
    assert top["notes"][0]["values"] == {"progress": 1}
    assert (stray["status"], stray["duration"]) == ("cancelled", None)


async def test_max_runs_drops_ended_runs_first_and_holds_with_more_in_flight():
    live, go = Live(port=0, max_runs=3, announce=False), asyncio.Event()

    async def step(ctx):
        if ctx.prompt != "quick":
            await go.wait()
        return await ctx.run(agent(ctx.prompt))

    async with Thena(step, live=live) as app:
        slow = [app.start("slow", run_id="slow")]
        for number in range(5):
            await app.run("quick", run_id=f"{number}")
        assert [run["id"] for run in await seen(live)] == ["slow", "3", "4"]
        slow += [app.start(prompt) for prompt in "abcde"]
        await asyncio.sleep(0)
        go.set()
        await asyncio.gather(*slow)
        assert outputs(await seen(live)) == list("cde")


async def test_a_long_run_keeps_its_newest_nodes_and_a_stalled_page_catches_up(live):
    async def pay(ctx):
        ctx.charge(Usage(cost_usd=1))

    async def then(ctx):
        [run] = await page.catch_up()
        return run["usage"]["cost_usd"]

    rounds = loop(pay, until=lambda ctx: False, max_iterations=6000, on_exhausted=then)
    async with Thena(rounds, live=live) as app, opened(live.url) as page:
        await page.read()
        assert (await app.run()).output == 6000
        [run] = await page.catch_up()
    nodes = by_id(run)
    assert (len(nodes), run["dropped"]) == (5000, 1002)
    assert "loop/pay#6000" in nodes
    assert "loop/pay" not in nodes
    assert (len(nodes["loop"]["notes"]), nodes["loop"]["trimmed"]) == (100, True)
    assert max(map(len, page.raw)) < 600_000


async def test_more_nodes_in_flight_than_are_kept_still_count(live):
    everyone = asyncio.Barrier(5100)

    async def pay(ctx):
        await everyone.wait()
        ctx.charge(Usage(cost_usd=1))

    async def step(ctx):
        await ctx.map(pay, range(5100))
        return (await seen(live))[0]

    async with Thena(step, live=live, redact=False) as app:
        run = (await app.run()).output
    assert (len(run["nodes"]), run["dropped"], run["usage"]["cost_usd"]) == (5000, 102, 5100)


async def test_memory_is_bounded_while_a_page_stalls_and_closing_does_not_hang(live):
    async def noisy(ctx):
        for number in range(200):
            await ctx.run(quiet, f"{number}" + "x" * 500_000)
            ctx.state.history.clear()
            await asyncio.sleep(0)

    async def quiet(ctx):
        pass

    app = await Thena(noisy, live=live, redact=False).__aenter__()
    async with opened(live.url) as stalled:
        await stalled.read()
        tracemalloc.start()
        await app.run()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        nodes = by_id((await seen(live))[0])
        await app.aclose()
    assert held < 15_000_000
    assert (nodes["noisy/quiet"]["content"], nodes["noisy/quiet"]["trimmed"]) == ({}, True)
    assert len(nodes["noisy/quiet#200"]["content"]["prompt"]) == 500_003
    assert not is_listening(live.url)


async def test_a_huge_text_is_cut_and_says_so_and_odd_values_stay_json(live):
    async def many(ctx):
        return list(range(100_000))

    async def odd(ctx):
        return [float("nan"), "\ud800"]

    flow = Workflow("w", agent(reply("x" * 3_000_000)), many, odd)
    nodes = by_id(await shown(live, flow, redact=False))
    text = nodes["w/agent/chat"]["content"]["reply"]["content"]
    assert text == "x" * 500_000 + "… [The live view dropped 2,500,000 more characters.]"
    assert "dropped" in nodes["w/many"]["content"]["output"]
    assert nodes["w/odd"]["content"]["output"] == ["NaN", "\ud800"]
