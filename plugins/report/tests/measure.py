"""Prints the figures in the README: python plugins/report/tests/measure.py"""

import asyncio
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from thena_core import Agent, Thena, hookimpl
from thena_core.testing import ScriptedProvider, tool_call
from thena_report import Report


async def add(a: int, b: int) -> int:
    return a + b


class Observer:
    @hookimpl
    def thena_report(self, report):
        """Makes the kernel build and mask the trace, and does nothing with it."""


def answer(request):
    return "3" if request.messages[-1].role == "tool" else tool_call("add", a=1, b=2)


def adder(runs, **options):
    model = ScriptedProvider(*[answer] * 2 * runs)
    return Agent("adder", instructions="Add.", provider=model, tools=[add], **options)


async def cpu_of_each_run(runs, *plugins):
    costs = []
    async with Thena(adder(runs), plugins=plugins) as app:
        for _ in range(runs):
            before = time.process_time()
            await app.run("1 + 2?")
            costs.append((time.process_time() - before) * 1000)
    return costs


async def writing(folder):
    for label, plugins in [("no observer", []), ("an idle observer", [Observer()])]:
        print(f"{label}: {statistics.median(await cpu_of_each_run(1000, *plugins)):.2f} ms")
    costs = await cpu_of_each_run(10_000, Report(folder / "many"))
    print(f"the first report: {costs[0]:.0f} ms")
    print(f"reports 10 to 509: {statistics.median(costs[9:509]):.2f} ms")
    print(f"reports 9,501 to 10,000: {statistics.median(costs[-500:]):.2f} ms")

    worker = adder(500, plugins=[Report(folder / "parts")])

    async def again_and_again(ctx):
        for _ in range(500):
            before = time.process_time()
            await ctx.run(worker, "1 + 2?")
            costs.append((time.process_time() - before) * 1000)

    async with Thena(again_and_again) as app:
        await app.run()
    print(f"parts 481 to 500 of one run: {statistics.median(costs[-20:]):.1f} ms")

    async def fan_out(ctx):
        return await ctx.map(adder(1250), [f"{n}: " + "some words " * 50 for n in range(1250)])

    async with Thena(fan_out, plugins=[Report(folder / "large")]) as app:
        await app.run(run_id="large")


def opening(folder):
    from playwright.sync_api import sync_playwright

    painted = """() => new Promise(done =>
        requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""
    pages = {"5,002 nodes": "large/large/index.html", "10,000 runs": "many/index.html"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for label, path in pages.items():
            times = []
            for _ in range(5):
                page = browser.new_page()
                page.goto((folder / path).as_uri())
                times.append(page.evaluate(painted))
                assert page.locator(".rows .row").count()
                page.close()
            size = (folder / path).stat().st_size / 1e6
            print(f"{label} ({size:.1f} MB) open in {statistics.median(times):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(writing(Path(name)))
        opening(Path(name))
