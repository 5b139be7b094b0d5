"""The page, in Chromium, while runs are in progress. Each test also fails on a script error."""

import shutil

import pytest
from kit import Stall, add, agent
from yarl import URL

from thena_core import Thena, ToolError, Usage, Workflow, loop, parallel
from thena_core.testing import ScriptedProvider, tool_call
from thena_live import Live

pytestmark = pytest.mark.browser

HOSTILE = "</script><img src=x onerror=alert(1)><b id=planted>&amp;{{7*7}}"


@pytest.fixture
def live():
    return Live(port=0, announce=False)


@pytest.fixture
async def page():
    from playwright.async_api import async_playwright

    errors, hosts = [], set()
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(reduced_motion="reduce")
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: hosts.add(URL(request.url).host))
        yield page
        await browser.close()
    assert (errors, hosts) == ([], {"127.0.0.1"})


def node(page, label):
    return page.get_by_role("treeitem", name=label, exact=True)


async def says(page, selector, text):
    await page.locator(selector).filter(has_text=text).wait_for()


async def places(page, label, number=1):
    await node(page, label).nth(number - 1).wait_for()
    return [await each.bounding_box() for each in await node(page, label).all()]


async def echo(ctx):
    return ctx.prompt


async def test_a_late_page_shows_the_shape_and_totals_and_then_the_end(page, live):
    stall = Stall()
    helper = agent("Helped.", name="helper").as_tool("Help.")
    calls = [tool_call("add", a=1, b=2)] * 2
    worker = agent(calls, tool_call("helper", prompt="Please."), "3", tools=[add, helper])
    rounds = loop(echo, until=lambda ctx: False, max_iterations=2, on_exhausted=stall.wait)
    async with Thena(Workflow("flow", parallel(worker, echo), rounds), live=live) as app:
        run = app.start("go")
        await stall.reached.wait()
        await page.goto(live.url)
        first, second = await places(page, "tool add, done", 2)
        assert first["y"] == second["y"]
        assert first["x"] + first["width"] < second["x"]
        [tool], [inner] = [await places(page, f"{k} helper, done") for k in ("tool", "agent")]
        assert tool["x"] < inner["x"] < inner["x"] + inner["width"] < tool["x"] + tool["width"]
        [one], [two] = [await places(page, f"round Round {n}, done") for n in (1, 2)]
        assert one["y"] < two["y"]
        await says(page, "#totals", "Tokens–not reportedCost–unknownModel calls4Tool calls3")
        await node(page, "step wait, running").click()
        await says(page, "#detail", "Running")
        run.cancel()
    await says(page, "#detail", "Cancelled")
    await says(page, "#link", "App closed")
    await node(page, "chat scripted, done").first.click()
    await says(page, "#detail", "Usergo")


async def test_hostile_text_stays_text(page, live):
    async def fails(text: str):
        raise ToolError(HOSTILE)

    model = ScriptedProvider(tool_call("fails", text=HOSTILE), HOSTILE, model=HOSTILE)
    async with Thena(agent(name=HOSTILE, tools=[fails]), live=live) as app:
        await app.run(HOSTILE, provider=model, run_id=HOSTILE)
        await page.goto(live.url)
        await says(page, "h1", HOSTILE)
        for path in ("", "/chat", "/fails", "/chat#2"):
            await page.keyboard.press("ArrowDown")
            await says(page, "#detail .path", HOSTILE.replace("/", "%2F") + path)
            await says(page, "#detail .sections", HOSTILE)
            assert await page.locator("img, #planted").count() == 0
    with pytest.raises(Exception, match="TrustedHTML"):
        await page.evaluate("document.body.innerHTML = '<b>'")


async def test_it_follows_the_newest_run_until_another_is_picked(page, live):
    async with Thena(echo, live=live) as app:
        await page.goto(live.url)
        for name in ("one", "two"):
            await app.run(name, run_id=name)
            await says(page, "#title code", name)
        await page.locator("#runs button").last.click()
        await app.run("three", run_id="three")
        await says(page, "#runs", "three")
        assert await page.locator("#title code").text_content() == "one"
        await page.get_by_role("button", name="Follow the newest").click()
        await says(page, "#title code", "three")


async def test_a_lost_connection_and_a_restart_are_shown_and_mended(page, live):
    sockets = []

    def relay(route):
        sockets.append((route, route.connect_to_server()))

    await page.route_web_socket("**/updates*", relay)
    async with Thena(echo, live=live) as app:
        await page.goto(live.url)
        await says(page, "#link", "Connected")
        await sockets[0][0].close()
        await says(page, "#notices", "connection is lost")
        await app.run(run_id="missed")
        await says(page, "#title code", "missed")
    same = {"port": URL(live.url).port, "announce": False}
    async with Thena(echo, live=same):
        await says(page, "#notices", "new token")
    async with Thena(echo, live={**same, "token": live.token}) as app:
        await app.run(run_id="after")
        await says(page, "#title code", "after")
        await says(page, "#notices", "its new runs")


async def test_a_huge_fan_says_what_was_dropped_and_can_be_explored(page, live):
    async def pay(ctx):
        ctx.charge(Usage(cost_usd=1))
        if ctx.prompt == 3000:
            raise ValueError("Broken.")

    async def fan(ctx):
        await ctx.map(pay, range(5100), limit=10, return_exceptions=True)

    async with Thena(fan, live=live) as app:
        await page.goto(live.url)
        await app.run()
        await says(page, "#notices", "102 steps")
        await says(page, "#totals", "$5100.00")
        await page.get_by_role("button", name="1 error").click()
        await says(page, "#detail", "ValueError: Broken.")

    async def after(key):
        await page.locator("#graph").press(key)
        await page.evaluate("new Promise(r => requestAnimationFrame(() => setTimeout(r)))")
        return (await places(page, "step pay, failed"))[0]

    before, panned, zoomed = await after("a"), await after("Shift+ArrowLeft"), await after("+")
    assert panned["x"] == pytest.approx(before["x"] + 120, abs=1)
    assert zoomed["width"] == pytest.approx(before["width"] * 1.3, abs=1)
    assert (await after("f"))["width"] < before["width"] / 5
