import asyncio
import gc
import io
import os
import re
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest
from kit import Stall, add, agent, plugin, reply, run

from thena_core import (
    Agent,
    Image,
    Message,
    Price,
    ProviderError,
    Thena,
    Usage,
    Workflow,
    loop,
    parallel,
)
from thena_core.testing import ScriptedProvider, tool_call
from thena_log import Log


def steady(text):
    """Without what changes from run to run."""
    return re.sub(r"(<1|[\d.]+) m?s\b", "T", text)


async def tree(step, prompt="go", **settings):
    stream = io.StringIO()
    await run(step, prompt, log=Log(stream=stream, **settings), run_id="r")
    return [line.removeprefix("r ") for line in steady(stream.getvalue()).splitlines()]


def after_others(answer):
    async def wait(request):
        await asyncio.sleep(0)
        return answer

    return wait


async def test_a_run_with_its_usage_and_no_content(capsys):
    model = ScriptedProvider(
        tool_call("add", a=1, b=2),
        "Three.",
        usage=Usage(input_tokens=1200, cached_tokens=1000, output_tokens=30),
        price=Price(input=2, output=10),
    )
    await run(Workflow("sums", Agent("adder", provider=model, tools=[add])), log=True, run_id="r")
    printed = capsys.readouterr()
    assert printed.out == ""
    assert steady(printed.err).splitlines() == [
        "r ▸ sums  run r",
        "r │ ▸ adder",
        "r │ │ ✓ chat scripted  T · 1,200 (1,000 cached) → 30 tokens · $0.0027",
        "r │ │ ▸ add",
        "r │ │ ✓ add  T",
        "r │ │ ✓ chat#2 scripted  T · 1,200 (1,000 cached) → 30 tokens · $0.0027",
        "r │ ✓ adder  T · 2,400 (2,000 cached) → 60 tokens · $0.0054",
        "r ✓ sums  T · 2 chats · 1 tool call · 2,400 (2,000 cached) → 60 tokens · $0.0054",
    ]


async def test_verbose_shows_each_text_once(capsys):
    thought = reply("<think>Easy.</think>Three.")
    adder = agent(tool_call("add", a=1, b=2), thought, tools=[add], instructions="Add.\nBe brief.")
    await run(adder, ["1 + 2?", Image(b"\x89PNG\r\n\x1a\n")], log="verbose", run_id="r")
    assert re.findall("┆ (.*)", capsys.readouterr().err) == [
        "system: Add.",
        "  Be brief.",
        'tools: ["add"]',
        'user: ["1 + 2?", {"image": "image/png", "bytes": 8}]',
        'arguments: {"a": 1, "b": 2}',
        "result: 3",
        "reasoning: Easy.",
        "reply: Three.",
    ]


async def test_verbose_shows_a_prompt_that_a_hook_changed():
    def rewrite(request, call_next):
        return call_next(attrs.evolve(request, messages=(Message(role="user", content="new"),)))

    lines = await tree(agent("ok", plugins=[plugin(thena_chat=rewrite)]), content=True)
    at = lines.index("│ · chat scripted  a hook changed the prompt")
    assert lines[at + 1] == "│   ┆ user: new"


async def test_verbose_does_not_repeat_the_turns_of_a_prompt_that_stays_trimmed():
    def trim(request, call_next):
        return call_next(attrs.evolve(request, messages=request.messages[1:]))

    calls = [tool_call("add", a=1, b=2)] * 3
    host = agent(*calls, "ok", tools=[add], instructions="Add.", plugins=[plugin(thena_chat=trim)])
    lines = await tree(host, content=True)
    assert [line for line in lines if "│ · " in line or "┆ tool: " in line] == [
        "│ · chat scripted  a hook changed the prompt"
    ]


@pytest.mark.parametrize(
    ("most", "shown"), [(5, "aaaaa… (1,995 more characters)"), (None, "a" * 2000)]
)
async def test_a_long_text_is_cut(most, shown):
    assert f"│   ┆ reply: {shown}" in await tree(agent("a" * 2000), content=True, max_chars=most)


async def test_lines_appear_while_the_run_goes_on(capsys):
    stall = Stall()

    async def wait():
        await stall.wait()

    async with Thena(agent(tool_call("wait"), tools=[wait]), log=True) as app:
        running = app.start("go", run_id="r")
        await stall.reached.wait()
        assert capsys.readouterr().err.endswith("r │ ▸ wait\n")
        running.cancel()
        await running
    assert steady(capsys.readouterr().err).splitlines() == [
        "r │ ■ wait  cancelled · T",
        "r ■ agent  cancelled · T · 1 chat · 1 tool call",
    ]


async def test_rounds_retries_notes_and_rescues():
    def flaky(request):
        request.on_retry(attempt=2, cause="HTTP 429", wait=0.5)
        return reply('{"name": "add", "arguments": {"a": 1, "b": 2}}', model="other")

    async def check(ctx):
        ctx.note(score={"style": 3})
        return ctx.output

    editor = agent(flaky, "no", "yes", tools=[add])
    lines = await tree(loop(editor, check, until=lambda ctx: ctx.output == "yes"))
    assert [line for line in lines if re.search("↻|score|ended|rescued|other", line)] == [
        "↻ loop  round 1",
        "│ │ ↻ chat scripted  attempt 2 · cause: HTTP 429 · wait: 0.5",
        "│ │ ✓ chat scripted  T · answered by other",
        "│ │ ▸ add  rescued from text",
        '│ · check  score: {"style": 3}',
        "↻ loop  round 2",
        '│ · check#2  score: {"style": 3}',
        "· loop  ended: until",
    ]


async def test_an_error_shows_where_it_began_and_at_the_root(capsys):
    with pytest.raises(ProviderError):
        await run(Workflow("top", agent(ProviderError("down"))), log=True, run_id="r")
    assert steady(capsys.readouterr().err).splitlines()[2:] == [
        "r │ │ ✗ chat scripted  failed · T",
        "r │ │   ┆ ProviderError: down",
        "r │ ✗ agent  failed · T",
        "r ✗ top  failed · T · 1 chat",
        "r   ┆ ProviderError: down",
    ]


async def test_a_tool_that_fails():
    def divide():
        return 1 / 0

    lines = await tree(agent(tool_call("divide"), "Sorry.", tools=[divide]))
    assert lines[3:5] == ["│ ✗ divide  failed · T", "│   ┆ ZeroDivisionError: division by zero"]


async def test_why_a_run_stopped_or_paused():
    async def stop(ctx):
        ctx.stop("enough")

    async def ask(ctx):
        ctx.pause("Sure?")

    assert (await tree(stop))[1:] == ["■ stop  stopped · T", "  ┆ enough"]
    assert (await tree(ask))[1:] == [
        "· ask  paused_for: Sure?",
        "‖ ask  paused · T",
        "  ┆ waiting for an answer",
    ]


def chats(lines):
    return sorted(re.findall(r"✓ (.*)chat scripted", "\n".join(lines)))


async def test_parallel_branches_and_map_items_are_named():
    item = agent(after_others("x"), after_others("x"), name="item")

    async def fan(ctx):
        return await ctx.map(item, ["1", "2"])

    lines = await tree(parallel(Workflow("left", agent(after_others("x"))), fan))
    assert chats(lines) == ["fan » item » ", "fan » item#2 » ", "left » "]


async def test_sub_agents_are_named_only_while_they_overlap():
    sub = agent(*[after_others("x")] * 3, name="sub").as_tool("Ask.")
    call = tool_call("sub", prompt="?")
    lines = await tree(agent([call, call], call, "ok", tools=[sub]))
    assert chats(lines) == ["", "", "sub » ", "sub#2 » "]


async def test_a_log_on_one_agent_gives_its_whole_path(capsys):
    item = agent(after_others("x"), after_others("x"), name="item", plugins=[Log()])

    async def fan(ctx):
        await ctx.map(item, ["1", "2"])

    await run(fan, run_id="r")
    lines = steady(capsys.readouterr().err).splitlines()
    assert sorted(lines) == [
        "r │ ✓ fan/map/item » chat scripted  T",
        "r │ ✓ fan/map/item#2 » chat scripted  T",
        "r ▸ fan/map/item",
        "r ▸ fan/map/item#2",
        "r ✓ fan/map/item  T",
        "r ✓ fan/map/item#2  T",
    ]


async def test_long_ids_that_begin_alike_get_tags_of_their_own(capsys):
    ids = [f"customer-acme-ticket-{number}" for number in range(3)]
    async with Thena(agent(*[after_others("x")] * 3)) as app:
        await asyncio.gather(*(app.run("go", run_id=each, log=True) for each in ids))
    printed = capsys.readouterr().err
    tags = dict(re.findall(r"^(\w{6}) ▸ agent  run (.*)", printed, re.M))
    assert sorted(tags.values()) == ids
    assert sorted(line[:6] for line in printed.splitlines()) == sorted([*tags] * 3)


async def test_overlapping_runs_with_one_id_lose_no_line(capsys, caplog):
    async with Thena(agent(*[after_others("x")] * 2), log=True) as app:
        await asyncio.gather(app.run("go", run_id="r"), app.run("go", run_id="r"))
    assert len(capsys.readouterr().err.splitlines()) == 6
    assert not caplog.records


def test_one_log_serves_many_threads():
    class Slow(io.StringIO):
        def write(self, text):
            for character in text:
                super().write(character)
                time.sleep(0)

    log = Log(stream=Slow(), content=True)
    with ThreadPoolExecutor(4) as pool:
        runs = (run(agent(f"n{n}\nn{n}"), f"n{n}", log=log, run_id=f"n{n}") for n in range(20))
        list(pool.map(asyncio.run, runs))
    lines = log.stream.getvalue().splitlines()
    assert len(lines) == 20 * 7
    assert all(len(set(re.findall(r"n\d+", line))) == 1 for line in lines)


@pytest.mark.parametrize("scope", ["app", "agent"])
async def test_nothing_is_kept_of_finished_runs(scope):
    with open(os.devnull, "w") as nowhere:
        plugins = {scope: [Log(stream=nowhere)]}
        worker = agent(*["x"] * 100, plugins=plugins.get("agent", ()))
        stall, orphans = Stall(), []

        async def leave_a_task(ctx):
            await ctx.run(worker)
            orphans.append(asyncio.create_task(ctx.run(stall.wait)))
            await asyncio.sleep(0)

        async with Thena(leave_a_task, plugins=plugins.get("app", ())) as app:
            tracemalloc.start()
            for _ in range(100):
                await app.run("go")
            gc.collect()
            kept = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.Filter(True, "*/thena_log/*")]
            )
            tracemalloc.stop()
            for task in orphans:
                task.cancel()
            await asyncio.wait(orphans)
    assert len(kept.traces) < 20


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("color", [None, False])
async def test_a_terminal_gets_color_and_folded_lines(color):
    import termios

    async def chatty(ctx):
        ctx.note(about="word " * 20)
        return "word " * 20

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 50))
    with open(ours, "rb", 0) as screen, open(theirs, "w", encoding="utf-8") as terminal:
        await run(chatty, log=Log(stream=terminal, content=True, color=color), run_id="r")
        print("END", file=terminal, flush=True)
        shown = b""
        while b"END" not in shown:
            shown += screen.read(4096)
    assert (b"\x1b[32m" in shown) == (color is None)
    lines = re.sub(r"\x1b\[\d+m", "", shown.decode()).splitlines()[:-1]
    assert all(line.startswith("r ") and len(line) <= 50 for line in lines)
    assert "".join(lines).count("word") == 40


async def test_color_can_be_forced():
    assert "\x1b[32m✓" in (await tree(agent("x"), color=True))[-1]
