"""A plugin with every hook, a provider, and the shipped plugins' constructors."""

from collections.abc import Sequence
from typing import Any, assert_type

import attrs

from thena_budget import Budget
from thena_core import (
    Agent,
    Context,
    Event,
    Message,
    NextChat,
    NextStep,
    NextToolCall,
    Price,
    Provider,
    Reply,
    Request,
    Sampling,
    Thena,
    Tool,
    ToolCall,
    ToolResult,
    Trace,
    Usage,
    from_json,
    hookimpl,
    to_json,
)
from thena_core.testing import ScriptedProvider, tool_call
from thena_http import Http, HttpProvider
from thena_local import Local
from thena_log import Log
from thena_memory import Memory
from thena_ollama import Ollama
from thena_openai import OpenAI
from thena_qdrant import Qdrant
from thena_redact import Redact
from thena_report import Report


@attrs.frozen
class Parrot:
    model: str
    name: str = "parrot"

    async def chat(self, request: Request) -> Reply:
        message = Message(role="assistant", content=request.messages[-1].text)
        return Reply(message=message, usage=Usage(input_tokens=1))


@attrs.frozen(eq=False, repr=False)
class Acme(HttpProvider):
    name = "acme"

    async def chat(self, request: Request) -> Reply:
        answer: dict[str, str] = await self.client.post("complete", {}, request.resources)
        return Reply(message=Message(role="assistant", content=answer["text"]))


@attrs.define(eq=False)
class Everything:
    seen: list[str] = attrs.field(factory=list[str])

    @hookimpl
    def thena_prompt(self, ctx: Context, prompt: str) -> str:
        assert_type(ctx.plugin(Budget), Budget)
        return prompt + ctx.node.id

    @hookimpl(tryfirst=True)
    def thena_tools(self, tools: list[Tool]) -> Sequence[Tool]:
        return [each for each in tools if each.name != "delete"]

    @hookimpl
    def thena_response(self, ctx: Context, response: Any) -> None:
        ctx.note(length=len(response))

    @hookimpl
    async def thena_error(self, ctx: Context, error: Exception) -> str:
        request = Request(messages=[Message(role="user", content=ctx.redact(str(error)))])
        return (await ctx.chat(request)).message.text

    @hookimpl
    def thena_report(self, report: Trace) -> None:
        self.seen.append(report.root.name)

    @hookimpl
    def thena_event(self, event: Event) -> None:
        self.seen.append(event.node_id)

    @hookimpl
    async def thena_step(self, ctx: Context, call_next: NextStep) -> Any:
        assert_type(await ctx.resources.get(Everything, set[str]), set[str])
        return await call_next()

    @hookimpl
    async def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Reply:
        reply = await call_next(attrs.evolve(request, provider=await ctx.provider("parrot:grey")))
        return assert_type(from_json(to_json(reply), Reply), Reply)

    @hookimpl
    async def thena_tool_call(self, call: ToolCall, call_next: NextToolCall) -> ToolResult:
        return assert_type(await call_next(call), ToolResult)

    @hookimpl
    def thena_redact(self, text: str) -> str:
        return text.replace("secret", "[hidden]")

    @hookimpl
    def thena_provider(self, name: str, model: str) -> Provider | None:
        return Parrot(model) if name == "parrot" else None


providers: list[Provider] = [
    Parrot("grey"),
    Acme("big", base_url="https://acme.test"),
    ScriptedProvider(tool_call("add", a=1), "Done."),
    Local("Qwen/Qwen3-1.7B"),
    Ollama("qwen3", think=False, sampling=Sampling(context_size=8192), http=Http(retries=1)),
    OpenAI("gpt-4.1", api_key="key", price=Price(input=2, output=8)),
]
memory = Qdrant(embedder="ollama:nomic-embed-text")
app = Thena(
    Agent("host", provider=providers[0], plugins=[Everything()]),
    plugins=[Budget(max_chat_calls=5), Log(), memory, Redact(), Report(dir="out")],
)
assert_type(app.plugin(Budget), Budget)


class NotAsync:
    name = model = "slow"

    def chat(self, request: Request) -> Reply:
        return Reply(message=request.messages[-1])


async def mistakes(request: Request, call: ToolCall, call_next: NextChat) -> None:
    Agent("host", provider=NotAsync())  # wrong
    await call_next(call)  # wrong
    print(call_next(request).message)  # wrong
    request.on_text("It may be None.")  # wrong
    request.tool_choice = "none"  # wrong
    Everything().thena_redact(5)  # wrong
    Message(role="bot", content="Hello.")  # wrong
    Reply(message=request.messages[0], finish_reason="done")  # wrong
    Acme("big")  # wrong
    Budget(max_calls=5)  # wrong
    Http(retries="3")  # wrong
    Local(5)  # wrong
    Log(colour_scheme="dark")  # wrong
    Memory(5, embedder="ollama:nomic-embed-text")  # wrong
    Ollama("qwen3", think="very")  # wrong
    OpenAI("gpt-4.1", apikey="key")  # wrong
    Qdrant(url=6333, embedder="ollama:nomic-embed-text")  # wrong
    Redact(patterns=5)  # wrong
    Report(dir=5)  # wrong
