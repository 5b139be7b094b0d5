"""`Context[Data, Shared]` in steps, tools and the functions that an agent takes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import assert_type

from thena_core import Agent, Context, Image, Sampling, Thena, Tool, Workflow, loop, tool
from thena_openai import OpenAI


@dataclass
class Tenant:
    name: str
    key: str


@dataclass
class Reseller(Tenant):
    margin: float


@dataclass
class Drafts:
    texts: list[str] = field(default_factory=list[str])


def balance(account: int, ctx: Context[Tenant]) -> str:
    assert_type(ctx.data, Tenant)
    return f"{ctx.data.name}: {account}"


@tool
def chart() -> Image:
    return Image.from_file(Path("chart.png"))


@tool(name="wait", timeout=5)
async def slow(seconds: float) -> None: ...


class Shop:
    @tool
    def stock(self, item: str) -> int:
        return len(item)


def greeting(ctx: Context[Tenant]) -> str:
    return f"You work for {ctx.data.name}."


async def model_of(ctx: Context[Tenant]) -> OpenAI:
    return OpenAI("gpt-4.1", api_key=ctx.data.key)


scorer = Agent("scorer", provider="ollama:qwen3", output=int, sampling={"seed": 1})
support = Agent(
    "support",
    provider=model_of,
    instructions=greeting,
    tools=[balance, chart, slow, Shop().stock, scorer.as_tool("Scores a text.")],
    sampling=Sampling(temperature=0, stop=["END"]),
)
assert_type(chart, Tool)
assert_type(slow, Tool)


async def draft(ctx: Context[Reseller, Drafts]) -> list[int]:
    assert_type(ctx.data, Reseller)
    assert_type(ctx.shared, Drafts)
    ctx.shared.texts.append(await ctx.run(support, greeting(ctx)))
    assert_type(await ctx.run(scorer), int)
    assert_type(await ctx.run(draft), list[int])
    assert_type(await ctx.map(scorer, ["a"], return_exceptions=True), list[int | Exception])
    assert_type(ctx.local("seen", set[str]), set[str])
    if not ctx.shared.texts:
        ctx.stop("Nothing to score.")
    return assert_type(await ctx.map(scorer, ctx.shared.texts, limit=4), list[int])


def enough(ctx: Context[Reseller, Drafts]) -> bool:
    return len(ctx.shared.texts) > 2


async def hello(ctx: Context[Tenant]) -> str:
    return greeting(ctx)


app = Thena[list[int], Reseller](Workflow("drafts", loop(draft, until=enough), shared=Drafts))


async def serve(reseller: Reseller) -> None:
    assert_type((await app.run("Go.", data=reseller)).output, list[int])
    assert_type(Thena(hello).run_sync(data=reseller).output, str)


def not_a_step(name: str) -> str:
    return name


async def mistakes(ctx: Context[Tenant, Drafts]) -> None:
    print(ctx.data.margin)  # wrong
    ctx.data = Tenant("other", "key")  # wrong
    ctx.shared.texts.append(await ctx.run(scorer))  # wrong
    sum(await ctx.map(scorer, ["a"], return_exceptions=True))  # wrong
    enough(ctx)  # wrong
    await ctx.run(not_a_step)  # wrong
    await app.run(data=ctx.data)  # wrong
    app.start(data={"name": "acme"})  # wrong
    Thena(hello).run_sync(data="acme")  # wrong
    Thena[str, Tenant](scorer)  # wrong
    Workflow("drafts", draft, shared=Drafts())  # wrong
    Agent("support", provider=model_of, instructions=not_a_step)  # wrong
    Agent("support", provider=model_of, tools=balance)  # wrong
    Agent("support", provider=model_of, tools=[scorer])  # wrong
    tool(balance, timeout="5")  # wrong
