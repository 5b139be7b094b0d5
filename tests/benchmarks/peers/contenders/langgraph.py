"""The graph of LangGraph's quickstart, which is faster than LangChain's `create_agent`."""

from contextlib import asynccontextmanager

from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from peers.contenders._sdk import TIMEOUT, http_client
from peers.tools import INSTRUCTIONS


@asynccontextmanager
async def connect(url, tools, work):
    client = http_client(work)
    model = ChatOpenAI(
        model="m",
        base_url=f"{url}/v1",
        api_key="none",
        timeout=TIMEOUT,
        http_async_client=client,
        use_responses_api=False,
    ).bind_tools(tools)
    system = SystemMessage(INSTRUCTIONS)

    async def chat(state):
        return {"messages": [await model.ainvoke([system, *state["messages"]])]}

    async def route(state):  # A plain function would be sent to a thread.
        return tools_condition(state)

    graph = StateGraph(MessagesState).add_node(chat).add_node(ToolNode(tools))
    graph.add_edge(START, "chat").add_conditional_edges("chat", route).add_edge("tools", "chat")
    agent = graph.compile().with_config(recursion_limit=1000)

    async def run(prompt):
        return (await agent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].content

    async def stream(prompt, on_text):
        state = {"messages": [("user", prompt)]}
        async for chunk, _ in agent.astream(state, stream_mode="messages"):
            on_text(chunk.content)

    async with client:
        yield run, stream
