"""Runs a scripted code review, and takes the picture of its report that the docs show.

python plugins/report/tests/screenshot.py docs/report.png
"""

import asyncio
import json
import shutil
import sys
import tempfile
from dataclasses import dataclass

from thena_core import Agent, Message, Price, Reply, Thena, ToolError, Usage, Workflow, loop
from thena_core.testing import ScriptedProvider, tool_call
from thena_report import Report

FILES = {
    "auth/session.py": "def is_valid(session):\n    return session.expires_at > datetime.now()",
    "auth/tokens.py": "def matches(given, stored):\n    return given == stored",
    "auth/login.py": "def login(user):\n    return Session(user, expires_at=utcnow() + TTL)",
}
TIMEZONE = (
    "Line 2 compares `expires_at`, which is UTC, with the server's local time. West of "
    "Greenwich, a session outlives its expiry by hours. Use `datetime.now(UTC)`."
)
TIMING = "`==` leaks how much of a token matched. Use `hmac.compare_digest`."


@dataclass
class Plan:
    files: list[str]


@dataclass
class Verdict:
    approved: bool
    comment: str


async def list_changes(branch: str) -> list[str]:
    """The files that a branch changes."""
    await asyncio.sleep(0.2)
    return ["auth/session.py", "auth/token.py", "auth/login.py"]


async def read_file(path: str) -> str:
    """Read one file of the project."""
    await asyncio.sleep(0.15)
    if path not in FILES:
        raise ToolError(f"There is no {path}. Did you mean auth/tokens.py?")
    return FILES[path]


def says(seconds, said, *, overloaded=False):
    async def answer(request):
        if overloaded:
            await asyncio.sleep(0.3)
            request.on_retry(attempt=2, cause="HTTP 429: rate limit reached", wait=0.5)
            await asyncio.sleep(0.5)
        await asyncio.sleep(seconds)
        fields = {"content": said} if isinstance(said, str) else {"tool_calls": [said]}
        sent = 900 + 3 * sum(len(message.text) for message in request.messages)
        usage = Usage(input_tokens=sent, output_tokens=20 + len(str(said)) // 2)
        return Reply(message=Message(role="assistant", **fields), usage=usage)

    return answer


def model(*replies):
    return ScriptedProvider(*replies, model="qwen3", price=Price(input=0.7, output=2.8))


def review():
    reads = [tool_call("read_file", path=path) for path in FILES]
    scripts = {
        "auth/session.py": model(says(0.5, reads[0]), says(1.1, TIMEZONE, overloaded=True)),
        "auth/token.py": model(
            says(0.4, tool_call("read_file", path="auth/token.py")),
            says(0.4, reads[1]),
            says(0.7, TIMING),
        ),
        "auth/login.py": model(says(0.6, reads[2]), says(0.5, "Nothing to report.")),
    }

    class ByFile:
        name, model, price = "scripted", "qwen3", Price(input=0.7, output=2.8)

        async def chat(self, request):
            return await scripts[request.messages[1].text].chat(request)

    planner = Agent(
        "planner",
        instructions="Choose the files to review.",
        provider=model(
            says(0.4, tool_call("list_changes", branch="fix-login")),
            says(0.5, json.dumps({"files": list(scripts)})),
        ),
        tools=[list_changes],
        output=Plan,
    )
    reader = Agent(
        "reader",
        instructions="You review one file for bugs. Name the line, the harm and the fix.",
        provider=ByFile(),
        tools=[read_file],
    )

    async def read_files(ctx):
        return await ctx.map(reader, ctx.output.files)

    writer = Agent(
        "writer",
        instructions="Write the review from the findings.",
        provider=model(says(0.7, "Sessions expire late."), says(0.8, f"{TIMEZONE}\n{TIMING}")),
    )
    verdicts = [(False, "The token comparison is missing."), (True, "Complete and correct.")]
    reviewer = Agent(
        "reviewer",
        instructions="Approve a review only if it holds every finding.",
        provider=model(
            *[says(0.4, json.dumps({"approved": ok, "comment": why})) for ok, why in verdicts]
        ),
        output=Verdict,
    )
    revise = loop(writer, reviewer, until=lambda ctx: ctx.output.approved, name="revise")
    return Workflow("code-review", planner, read_files, revise)


def main(picture):
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Report(folder)
        with Thena(review(), plugins=[report]) as app:
            result = app.run_sync("Review the branch fix-login.")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 1100})
        page.goto(report.path(result.run_id).as_uri())
        page.get_by_role("treeitem").filter(has_text="1 retry").click()
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(sys.argv[1])
