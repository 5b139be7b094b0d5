from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from peers.contenders._sdk import openai_client
from peers.tools import INSTRUCTIONS


@asynccontextmanager
async def connect(url, tools, work):
    set_tracing_disabled(True)
    client, tools = openai_client(url, work), [function_tool(each) for each in tools]
    model = OpenAIChatCompletionsModel("m", client)
    agent = Agent("a", model=model, instructions=INSTRUCTIONS, tools=tools)

    async def run(prompt):
        return (await Runner.run(agent, prompt, max_turns=1000)).final_output

    async def stream(prompt, on_text):
        async for event in Runner.run_streamed(agent, prompt, max_turns=1000).stream_events():
            if (
                event.type == "raw_response_event"
                and event.data.type == "response.output_text.delta"
            ):
                on_text(event.data.delta)

    async with client:
        yield run, stream
