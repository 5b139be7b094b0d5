"""Thena with redaction, a budget, JSON lines to a file, and a report of every run on disk."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

from peers.contenders import thena

BUDGET = {"max_seconds": 600, "max_chat_calls": 100, "max_tool_calls": 100, "max_tokens": 100_000}


@asynccontextmanager
async def connect(url, tools, work):
    with open("log.jsonl", "w+", encoding="utf-8") as lines:
        log = {"format": "json", "stream": lines}
        options = {"redact": True, "budget": BUDGET, "log": log, "report": True}
        async with thena.connect(url, tools, work, **options) as functions:
            yield functions
        # An observer's failure does not fail a run, so see that they did their work.
        lines.seek(0)
        logged = {json.loads(line)["run_id"] for line in lines}
    reported = {page.parent.name for page in Path("report").glob("*/index.html")}
    assert logged == reported, "the log and the report do not have the same runs"
    report = Path("report", logged.pop(), "report.json").read_text("utf-8")
    assert "word word" in report, "the report has no content, so nothing was redacted"
