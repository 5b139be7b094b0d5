"""Prints the figures in the README: python plugins/live/tests/measure.py"""

import asyncio
import shutil
import statistics
import time

from playwright.async_api import async_playwright

from thena_core import Agent, Message, Reply, Thena, Usage, hookimpl
from thena_core.testing import tool_call
from thena_live import Live

RECORD_FRAMES = """() => {
    window.gaps = [];
    let last;
    const note = (time) => {
        if (last) gaps.push(time - last);
        last = time;
        requestAnimationFrame(note);
    };
    requestAnimationFrame(note);
}"""


async def look_up(word: str) -> str:
    return f"{word}: " + "some words " * 40


class Model:
    """One tool call and then an answer, which makes an agent of 4 nodes."""

    name = model = "scripted"

    def __init__(self, seconds=0):
        self.seconds = seconds

    async def chat(self, request):
        await asyncio.sleep(self.seconds)
        last = request.messages[-1]
        calls = () if last.role == "tool" else (tool_call("look_up", word=last.text),)
        message = Message(role="assistant", content="" if calls else "Found.", tool_calls=calls)
        return Reply(message=message, usage=Usage(input_tokens=900, output_tokens=30))


def fan_out(branches, seconds=0, limit=20):
    worker = Agent("worker", provider=Model(seconds), tools=[look_up])

    async def survey(ctx):
        await ctx.map(worker, [f"file {number}" for number in range(branches)], limit)

    return survey if branches else worker


class Idle:
    @hookimpl
    def thena_event(self, event):
        """Makes the kernel build and mask events, and does nothing with them."""


async def cpu(page, label, branches, runs):
    """Milliseconds of this process, all threads, until the page has it all. The ways take turns."""
    costs = {way: [] for way in ("no observer", "idle observer", "live", "live with a page")}
    for _ in range(5):
        for way, each in costs.items():
            live = Live(port=0, announce=False)
            plugins = {"no observer": [], "idle observer": [Idle()]}.get(way, [live])
            async with Thena(fan_out(branches), plugins=plugins) as app:
                await app.run("warm up")
                if way == "live with a page":
                    await page.goto(live.url)
                    await page.get_by_text("Connected").wait_for()
                    await asyncio.sleep(0.5)
                before = time.process_time()
                for _ in range(runs):
                    await app.run("go")
            each.append((time.process_time() - before) * 1000 / runs)
    print(label, {way: round(statistics.median(each), 2) for way, each in costs.items()})


async def frames(page, label, keys, *, drag=False):
    """While a run grows to 2,002 nodes in about 5 s."""
    live = Live(port=0, announce=False)
    async with Thena(fan_out(500, seconds=0.1), live=live) as app:
        await page.goto(live.url)
        run = asyncio.ensure_future(app.run("go"))
        await page.get_by_role("treeitem").first.wait_for()
        for key in keys:
            await page.keyboard.press(key)
        devtools = await page.context.new_cdp_session(page)
        await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        await page.evaluate(RECORD_FRAMES)
        while drag and not run.done():
            await page.mouse.move(900, 700)
            await page.mouse.down()
            await page.mouse.move(700, 300, steps=30)
            await page.mouse.move(900, 650, steps=30)
            await page.mouse.up()
        await run
        gaps = await page.evaluate("gaps")
        metrics = (await devtools.send("Performance.getMetrics"))["metrics"]
        await devtools.detach()
    busy = next(each["value"] for each in metrics if each["name"] == "TaskDuration") * 1000
    cuts = statistics.quantiles(gaps, n=100)
    print(f"{label}: median {cuts[49]:.0f}, 95% {cuts[94]:.0f}, worst {max(gaps):.0f} ms")
    print(f"  main thread's CPU: {busy / len(gaps):.1f} ms a frame")


async def main():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        await frames(page, "as it opens", "")
        await frames(page, "all expanded", "x")
        await frames(page, "all expanded and in sight", "xf")
        await frames(page, "all expanded, dragged", "x", drag=True)
        await cpu(page, "4 nodes", 0, 500)
        await cpu(page, "2,002 nodes", 500, 2)


if __name__ == "__main__":
    asyncio.run(main())
