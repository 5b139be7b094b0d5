from contextlib import asynccontextmanager

from peers.tools import INSTRUCTIONS

from thena_core import Agent, Thena
from thena_openai import OpenAI


@asynccontextmanager
async def connect(url, tools, work, **options):
    provider = OpenAI("m", base_url=f"{url}/v1", api_key="none")
    agent = Agent("a", provider=provider, instructions=INSTRUCTIONS, tools=tools, max_turns=1000)

    async def run(prompt):
        return (await app.run(prompt)).output

    async def stream(prompt, on_text):
        async for text in app.start(prompt).text():
            on_text(text)

    async with Thena(agent, **options) as app:
        yield run, stream
