from contextlib import asynccontextmanager

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.run.agent import RunEvent
from peers.contenders._sdk import openai_client
from peers.tools import INSTRUCTIONS


@asynccontextmanager
async def connect(url, tools, work):
    client = openai_client(url, work)
    model = OpenAIChat(id="m", async_client=client)
    agent = Agent(model=model, instructions=INSTRUCTIONS, tools=tools, telemetry=False)

    async def run(prompt):
        return (await agent.arun(prompt)).content

    async def stream(prompt, on_text):
        async for event in agent.arun(prompt, stream=True):
            if event.event == RunEvent.run_content:
                on_text(event.content)

    async with client:
        yield run, stream
