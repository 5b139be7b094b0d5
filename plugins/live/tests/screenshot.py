"""Takes the picture that the docs show, of a scripted run that is still going.

python plugins/live/tests/screenshot.py docs/live.png [light|dark]
"""

import asyncio
import shutil
import sys

from playwright.async_api import async_playwright

from thena_core import Agent, Price, Thena, ToolError, Usage, Workflow, loop, parallel
from thena_core.testing import ScriptedProvider, tool_call
from thena_live import Live


async def search_logs(query: str) -> str:
    """Search the last hour of logs."""
    await asyncio.sleep(0.3)
    return "412 x TimeoutError: no free connection in pool 'orders'"


async def read_metric(name: str) -> str:
    """One metric over the last hour."""
    await asyncio.sleep(0.2)
    if name == "db.pool":
        raise ToolError("There is no db.pool. Did you mean db.pool.size?")
    return "180 ms until 14:02, then 4,900 ms"


def agent(name, instructions, *script, tools=()):
    def after_a_while(said, seconds):
        async def answer(request):
            await asyncio.sleep(3600 if said is None else seconds)
            return said

        return answer

    replies = [after_a_while(said, 0.3 + len(str(said)) % 7 / 15) for said in script]
    usage = Usage(input_tokens=700 + 13 * len(instructions), output_tokens=9 * len(name))
    model = ScriptedProvider(*replies, model="qwen3", usage=usage, price=Price(input=0.7, output=3))
    return Agent(name, instructions=instructions, provider=model, tools=tools)


def incident():
    metrics = agent(
        "metrics",
        "Find when the trouble began.",
        [tool_call("read_metric", name="checkout.p99"), tool_call("read_metric", name="db.pool")],
        "Latency rose 27-fold at 14:02.",
        tools=[read_metric],
    )
    historian = agent("historian", "Know every deploy.", "The 14:01 deploy cut the pool to 5.")
    logs = agent(
        "logs",
        "Find the cause in the logs. Ask the historian what changed.",
        tool_call("search_logs", query="checkout error"),
        tool_call("historian", prompt="What changed near 14:02?"),
        "The pool is too small.",
        tools=[search_logs, historian.as_tool("Ask about deploys.")],
    )
    writer = agent(
        "writer",
        "Write the incident note: cause, impact and fix.",
        "Checkout is slow. Roll back.",
        "The 14:01 deploy cut the connection pool to 5, and 412 orders timed out. Roll it back.",
    )
    reviewer = agent(
        "reviewer", "Approve only a note that names the cause.", "Name the cause.", None
    )
    revise = loop(writer, reviewer, until=lambda ctx: ctx.output == "Approved.", name="revise")
    return Workflow("incident", parallel(metrics, logs, name="investigate"), revise)


async def main(picture, scheme="light"):
    live = Live(port=0, announce=False)
    async with async_playwright() as playwright, Thena(incident(), live=live) as app:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1560, "height": 880}, color_scheme=scheme)
        page.on("pageerror", lambda error: sys.exit(error.stack))
        await page.goto(live.url)
        app.start("Why is checkout slow?")
        await page.get_by_role("treeitem").filter(has_text="The 14:01").nth(1).click()
        await asyncio.sleep(2.5)
        await page.screenshot(path=picture)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
