"""An agent with a Markdown prompt and one tool, on a small model that runs in this process."""

import datetime
from pathlib import Path

from thena_core import Agent, Sampling, Thena


def weekday(date: datetime.date) -> str:
    """Find the day of the week of a date."""
    return date.strftime("%A")


calendar = Agent(
    "calendar",
    provider="local:HuggingFaceTB/SmolLM2-135M-Instruct",
    instructions=Path(__file__).with_name("hello.md"),
    tools=[weekday],
    tool_choice="required",
    sampling=Sampling(temperature=0),
)

question = "What day of the week was 1969-07-20?"
print(f"Question: {question}")
with Thena(calendar, log="verbose", report=True) as app:
    result = app.run_sync(question)
print(f"Answer:   {result.output}")
print(f"Report:   report/{result.run_id}/index.html")
