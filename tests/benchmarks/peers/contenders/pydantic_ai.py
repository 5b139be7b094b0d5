from contextlib import asynccontextmanager

from peers.contenders._sdk import openai_client
from peers.tools import INSTRUCTIONS
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


@asynccontextmanager
async def connect(url, tools, work):
    client, limits = openai_client(url, work), UsageLimits(request_limit=1000)
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, instructions=INSTRUCTIONS, tools=tools)

    async def run(prompt):
        return (await agent.run(prompt, usage_limits=limits)).output

    async def stream(prompt, on_text):
        async with agent.run_stream(prompt, usage_limits=limits) as result:
            async for text in result.stream_text(delta=True, debounce_by=None):
                on_text(text)

    async with client, agent:
        yield run, stream
