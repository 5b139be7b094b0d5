from contextlib import asynccontextmanager

from peers.contenders._sdk import openai_client
from peers.tools import INSTRUCTIONS
from strands import Agent, tool
from strands.models.openai import OpenAIModel


@asynccontextmanager
async def connect(url, tools, work):
    client, tools = openai_client(url, work), [tool(each) for each in tools]
    model = OpenAIModel(client=client, model_id="m", stream=work.stream)

    def new_agent():
        # An agent holds its conversation and refuses a second run at once, so each run has one.
        return Agent(
            model=model,
            system_prompt=INSTRUCTIONS,
            tools=tools,
            callback_handler=None,  # The default prints.
            context_manager=False,  # The default drops old messages.
        )

    async def run(prompt):
        return (await new_agent().invoke_async(prompt)).message["content"][0]["text"]

    async def stream(prompt, on_text):
        async for event in new_agent().stream_async(prompt):
            if "data" in event:
                on_text(event["data"])

    async with client:
        yield run, stream
