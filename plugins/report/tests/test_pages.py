"""The pages, in Chromium. Each test also fails on a network request or a console error."""

import asyncio
import json
import math
import re
import shutil
from pathlib import Path

import attrs
import pytest
from kit import add, agent, plugin, reply, run

from thena_core import (
    Agent,
    Image,
    LimitError,
    Message,
    Price,
    ProviderError,
    Thena,
    ToolError,
    Usage,
    Workflow,
    loop,
    parallel,
    tool,
)
from thena_core.testing import ScriptedProvider, tool_call
from thena_report import Report

pytestmark = pytest.mark.browser

MARKUP = "</script><!--<script><img src=x onerror=alert(1)><b id=x>'\"&amp;{{7*7}}@@data@@"


@pytest.fixture
def report(tmp_path):
    return Report(tmp_path)


@pytest.fixture
async def page(tmp_path):
    from playwright.async_api import async_playwright

    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on the PATH."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(15_000)
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        await browser.close()
    assert complaints == []
    own_page = re.escape(tmp_path.as_uri()) + r"/(.*/)?index\.html"
    assert [url for url in requests if not re.fullmatch(own_page, url)] == []


async def show(page, report, step, prompt="go", run_id="a", **options):
    await run(step, prompt, run_id=run_id, report=report, **options)
    await page.goto(report.path(run_id).as_uri())


def rows(page):
    return page.get_by_role("treeitem")


async def names(page):
    return await rows(page).locator("b").all_text_contents()


async def selected(page):
    return await page.locator("#detail .path").text_content()


async def detail(page):
    return await page.locator("#detail").text_content()


async def totals(page):
    labels, values = [await page.locator(f"#totals {t}").all_text_contents() for t in ("dt", "dd")]
    return dict(zip(labels, values, strict=True))


async def each_detail(page):
    await page.locator("#tree").press("Home")
    for _ in range(await rows(page).count()):
        yield await detail(page)
        await page.keyboard.press("ArrowDown")


async def prompt_shown(page):
    return await page.locator("[aria-label=Prompt] .message").evaluate_all(
        "all => all.map(m => [m.dataset.role, m.querySelector(':scope > pre')?.textContent ?? ''])"
    )


async def prompts_shown(page):
    return [prompt async for _ in each_detail(page) if (prompt := await prompt_shown(page))]


def sent(provider):
    return [[[m.role, m.text] for m in request.messages] for request in provider.requests]


async def echo(ctx):
    return ctx.prompt


def refuse(why: str):
    raise ToolError(why)


async def test_totals_and_a_timeline_on_which_parallel_work_overlaps(page, report):
    def slow(name):
        async def answer(request):
            await asyncio.sleep(0.1)
            return name

        usage, price = Usage(input_tokens=1000, output_tokens=200), Price(input=10, output=50)
        return Agent(name, provider=ScriptedProvider(answer, usage=usage, price=price))

    await show(page, report, Workflow("flow", parallel(slow("left"), slow("right")), slow("last")))
    shown = await totals(page)
    assert shown["Tokens"].startswith("3,600")
    assert (shown["Cost"], shown["Model calls"], shown["Errors"]) == ("$0.0600", "3", "0")
    left, right, last = [await page.locator(".agent .bar").nth(n).bounding_box() for n in range(3)]
    assert right["x"] < left["x"] + left["width"] <= last["x"] + 1


async def test_each_chat_shows_the_prompt_that_the_model_got(page, report):
    def window(request, call_next):
        system, first, *rest = request.messages
        return call_next(attrs.evolve(request, messages=(system, first, *rest[-2:])))

    def answer(request):
        last = request.messages[-1]
        return "done" if last.text == "3" else tool_call("add", a=len(last.text), b=2)

    model = ScriptedProvider(*[answer] * 30)
    worker = Agent(
        "worker",
        instructions=lambda ctx: f"Work on {ctx.prompt}.",
        provider=model,
        tools=[add],
        plugins=[plugin(thena_chat=window)],
    )

    async def fan_out(ctx):
        return await ctx.map(worker, ["a long job of twenty", "x", "job"])

    await show(page, report, fan_out)
    assert sorted(await prompts_shown(page)) == sorted(sent(model))
    await page.locator(".row.chat").nth(2).click()  # The first that the window cuts.
    assert len(await prompt_shown(page)) == 4
    await page.get_by_role("button", name="Before plugins changed it").click()
    assert len(await prompt_shown(page)) == 6


async def test_an_agents_parts_share_one_page_and_whole_prompts(page, report):
    model = ScriptedProvider("one", "two", "three")
    writer = Agent("writer", instructions="Write.", provider=model, tools=[add], plugins=[report])
    await run(loop(writer, until=lambda ctx: ctx.output == "three"), run_id="a")
    await page.goto(report.path("a").as_uri())
    assert await names(page) == ["writer", "scripted"] * 3
    assert await prompts_shown(page) == sent(model)
    assert "Toolsadd" in await detail(page)


async def test_a_later_chat_shows_what_the_model_was_told_of_its_tools(page, report):
    await show(page, report, agent(tool_call("add", a=1, b=2), "3", tools=[add]))
    await rows(page).last.click()
    await page.get_by_text("Descriptions and schemas").click()
    assert '"description": "Add two numbers."' in await page.locator(".specs").inner_text()


async def test_a_prompt_that_leans_on_an_unrecorded_chat_says_so(page, report):
    steps = [
        agent("one", instructions="Same."),
        agent("two", instructions="Same.", plugins=[report]),
    ]
    await run(Workflow("flow", *steps), run_id="a", observe=True)
    await page.goto(report.path("a").as_uri() + "#1")
    assert "flow/agent/chat, which was not recorded" in await detail(page)


async def test_a_part_inside_another_is_counted_once(page, report):
    inner = agent("hi", name="inner", plugins=[Report(report.dir)])
    await show(page, report, Workflow("flow", inner))
    assert await names(page) == ["flow", "inner", "scripted"]
    assert (await totals(page))["Model calls"] == "1"


async def test_retries_rescues_and_why_a_loop_and_a_run_stopped(page, report):
    def flaky(request):
        request.on_retry(attempt=1, cause="HTTP 429")
        request.on_retry(attempt=2, cause="HTTP 503")
        return '{"name": "add", "arguments": {"a": 20, "b": 22}}'

    async def give_up(ctx):
        ctx.stop("out of patience")

    adder = agent(flaky, "42", "again", tools=[add])
    rounds = loop(adder, until=lambda ctx: False, max_iterations=2, on_exhausted=give_up)
    await show(page, report, rounds)
    assert await page.locator("#ending").text_content() == "Stoppedout of patience"
    assert "max_iterations: 2 rounds" in await detail(page)
    assert await rows(page).filter(has_text="round 2").count() == 1
    await rows(page).filter(has_text="2 retries").click()
    assert re.search("HTTP 429.*HTTP 503", await detail(page))
    await rows(page).filter(has_text="rescued").click()
    assert re.search("as text.*Input.*a20b22.*Output.*42", await detail(page))


async def test_errors_are_visited_where_they_began(page, report):
    broken = agent(tool_call("refuse", why="no"), ProviderError("down"), tools=[refuse])
    with pytest.raises(ProviderError):
        await run(Workflow("flow", echo, broken), run_id="a", report=report)
    await page.goto(report.path("a").as_uri())
    assert (await totals(page))["Errors"] == "2"
    await page.get_by_role("button", name="Collapse").click()
    assert await names(page) == ["flow", "echo", "agent"]
    await page.get_by_role("button", name="Jump to error").click()
    assert await selected(page) == "flow/agent/refuse"
    await page.keyboard.press("e")
    assert await selected(page) == "flow/agent/chat#2"
    await page.wait_for_url("**#5")
    await page.reload()
    assert "ProviderError: down" in await detail(page)
    assert await selected(page) == "flow/agent/chat#2"


async def test_search_and_keys(page, report):
    steps = agent("a (Needle) here", name="first"), agent("hay", name="second")
    await show(page, report, Workflow("flow", parallel(*steps), echo))
    for key in ("ArrowDown", "ArrowLeft"):
        await page.keyboard.press(key)
    assert await names(page) == ["flow", "parallel", "echo"]
    for key in ("ArrowRight", "ArrowRight", "j", "ArrowLeft"):
        await page.keyboard.press(key)
    assert await selected(page) == "flow/parallel/first"
    await page.keyboard.type("/(needle")
    assert await names(page) == ["flow", "parallel", "first", "scripted"]
    assert await page.locator("#found").text_content() == "3 matches"
    await page.keyboard.press("Enter")
    assert await selected(page) == "flow/parallel/first"
    assert await page.locator("mark").all_text_contents() == ["(Needle"]
    await page.keyboard.type("zzz")
    assert await page.locator("#tree").text_content() == "Nothing matches."
    for key in ("Escape", "End"):
        await page.keyboard.press(key)
    assert await selected(page) == "flow/echo"


async def test_the_theme_follows_the_system_until_it_is_switched(page, report):
    async def is_dark():
        colour = await page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    await show(page, report, echo)
    assert not await is_dark()
    await page.emulate_media(color_scheme="dark")
    assert await is_dark()
    await page.keyboard.press("t")
    await page.reload()
    assert not await is_dark()


async def test_on_a_phone_the_detail_covers_the_timeline(page, report):
    await page.set_viewport_size({"width": 380, "height": 700})
    await show(page, report, agent("hi", name="long " * 50), run_id="x" * 300)
    assert await page.evaluate("document.documentElement.scrollWidth") == 380
    assert not await page.locator("#detail").is_visible()
    await rows(page).last.click()
    assert await page.locator("#detail").is_visible()
    await page.get_by_role("button", name="Timeline").click()
    assert not await page.locator("#detail").is_visible()


async def test_markup_in_every_field_stays_text(page, report):
    @tool(name="marked")
    def marked(value: dict):
        raise ToolError(MARKUP)

    async def noting(ctx):
        ctx.note(**{MARKUP: {MARKUP: MARKUP}, "__proto__": MARKUP})
        ctx.stop(MARKUP)

    call = attrs.evolve(tool_call("marked", value={MARKUP: MARKUP}), id=MARKUP)
    thinking = Message(role="assistant", content=MARKUP, reasoning=MARKUP)
    model = ScriptedProvider(
        reply(MARKUP, call, tool_call(MARKUP, **{MARKUP: 1}), model=MARKUP + "2"),
        attrs.evolve(reply(), message=thinking),
        model=MARKUP,
    )
    speaker = Agent(MARKUP, instructions=MARKUP, provider=model, tools=[marked])
    await show(page, report, Workflow(MARKUP, speaker, noting), MARKUP, run_id=MARKUP)
    injected = page.locator("img, #x, body script:not(#data)")
    assert await page.title() == f"{MARKUP}: stopped · Thena report"
    assert await rows(page).count() == 7
    async for text in each_detail(page):
        assert MARKUP in text
        assert await injected.count() == 0
    await page.get_by_role("link", name="All runs").click()
    assert (await page.locator("#runs").text_content()).count(MARKUP) == 3
    assert await injected.count() == 0
    await page.locator("#runs a").click()
    assert await page.locator("#title code").text_content() == MARKUP


async def test_the_policy_allows_only_the_pages_own_script_and_style(page, report):
    await show(page, report, echo)
    policy = await page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert "unsafe" not in policy


async def test_odd_and_huge_values(page, report):
    async def numbers(ctx):
        ctx.charge(Usage(cost_usd=math.nan))
        ctx.note(nan=math.nan, nothing=None, empty="")
        return {"id": 2**63 + 1}

    async def half_a_pair(ctx):
        return "\ud800"

    huge = "\0" + "word " * 600_000 + "needle"
    prompt = ["look", Image(b"\x89PNG\r\n\x1a\n")]
    steps = Workflow("flow", numbers, half_a_pair, agent(huge))
    await show(page, report, steps, prompt, redact=False)
    texts = [text async for text in each_detail(page)]
    assert "Image: image/png, 8 bytes" in texts[0]
    assert str(2**63 + 1) in texts[1]
    assert len(texts[-1]) < 20_000
    await page.locator("#search").fill("needle")
    assert await page.locator("mark").count() == 1
    await page.get_by_role("button", name="Show all 3,000,007 characters").click()
    assert await page.evaluate("document.getElementById('detail').textContent.length") > 3e6


@pytest.mark.parametrize("masked", ["[gone]", "null", "[1]", '{"a": 1}'])
async def test_masking_may_leave_anything_where_a_structure_was(page, report, masked):
    adder = agent(tool_call("add", a=1, b=2), "3", tools=[add])
    blunt = plugin(thena_redact=lambda text: masked)
    await show(page, report, loop(adder, until=lambda ctx: True), plugins=[blunt])
    assert [masked in text async for text in each_detail(page)] == [True] * 5


async def test_without_content_the_tree_still_shows(page, report):
    failing = agent(tool_call("refuse", why="no"), tools=[refuse], max_fails=1)
    with pytest.raises(LimitError):
        await run(failing, run_id="a", report=Report(report.dir, content=False))
    await page.goto(report.path("a").as_uri())
    assert ["No text was recorded" in text async for text in each_detail(page)] == [True] * 3
    assert (await totals(page))["Tokens"] == "–not reported"


async def test_a_run_of_5000_nodes_draws_few_rows_and_its_last_prompt_whole(page, report):
    turns = [tool_call("add", a=number, b=0) for number in range(2500)]
    await show(page, report, agent(*turns, "done", tools=[add], max_turns=3000))
    await page.keyboard.press("End")
    assert await selected(page) == "agent/chat#2501"
    assert await rows(page).count() < 100
    await page.get_by_role("button", name="Show 4,989 earlier messages").click()
    results = [text for role, text in await prompt_shown(page) if role == "tool"]
    assert results == [str(number) for number in range(2500)]


async def test_a_report_of_version_1_still_renders_whole(page, report):
    stored = Path(__file__).with_name("report-v1.json").read_bytes()
    document = json.loads(stored)
    (report.dir / document["run_id"]).mkdir()
    (report.dir / document["run_id"] / "report.json").write_bytes(stored)
    await page.set_viewport_size({"width": 1400, "height": 1400})
    await show(page, report, echo, run_id=document["run_id"])
    nodes = document["parts"][0]["nodes"]
    seen = {await selected(page): text async for text in each_detail(page)}
    assert set(seen) == {node["id"] for node in nodes} | {"echo"}
    for node in nodes:
        content, text = node["content"], seen[node["id"]]
        for words in (content.get("result"), content.get("reply", {}).get("content")):
            assert (words or node["name"]) in text
    retried = seen["code-review/read_files/map/reader/chat#2"]
    assert re.search(
        "HTTP 429.*Line 2.*You review one file.*auth/session.py.*is_valid", retried, re.S
    )


async def test_the_list_has_each_run_once_and_survives_a_torn_line(page, report):
    async def asking(ctx):
        return await ctx.pause("sure?") if ctx.prompt == "ask" else "ok"

    async with Thena(asking, report=report) as app:
        await app.run("ask", run_id="resumed")
        with (report.dir / "index.html").open("ab") as file:
            file.write(b'\n{"run_id":"torn \xe2\x82')
        await app.run("ask", run_id="waiting")
        await app.run("go on", run_id="resumed")
    await page.goto((report.dir / "index.html").as_uri())
    assert await page.locator("#runs code").all_text_contents() == ["waiting", "resumed"]
    assert await page.locator("#runs .badge").all_text_contents() == ["Paused", "Done"]
    await page.locator("#search").fill("WAIT")
    assert await page.locator("#runs code").all_text_contents() == ["waiting"]
    await page.locator("#search").clear()
    await page.get_by_role("button", name="Done 1").click()
    await page.locator("#runs a").click()
    assert await names(page) == ["asking", "asking"]
