"""The type of an answer reaches `result.output`, whichever way the run is made."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, assert_type

from thena_core import (
    Agent,
    Context,
    Event,
    Result,
    Run,
    State,
    Step,
    Thena,
    Workflow,
    loop,
    parallel,
)


@dataclass
class Verdict:
    approved: bool


class Question(TypedDict):
    text: str


MODEL = "ollama:qwen3"
writer = Agent("writer", provider=MODEL)
reviewer = Agent("reviewer", provider=MODEL, output=Verdict)
asker = Agent("asker", provider=MODEL, output=Verdict | Question)
router = Agent("router", provider=MODEL, output=Literal["refund", "other"])
lister = Agent("lister", provider=MODEL, output=list[Verdict])
scorer = Agent("scorer", provider=MODEL, output=Annotated[int, "From 1 to 5."])


# With `Any` in a step's type, as in a bare `Context`, mypy gives its workflow's output as `Any`.
async def count_words(ctx: Context[None, None]) -> int:
    return len(str(ctx.output).split())


async def each_way_in() -> None:
    async with Thena(reviewer, log=True) as app:
        result = await app.run("Review.", state=State(), budget={"max_chat_calls": 5})
        assert_type(result, Result[Verdict])
        assert_type(result.output.approved, bool)
        assert_type(result.usage.cost_usd, float | None)
        async with app.start("Again.", state=result.state) as run:
            assert_type(run, Run[Verdict])
            async for text in run.text():
                assert_type(text, str)
            async for event in run.events():
                assert_type(event, Event)
            assert_type((await run).output, Verdict)
    with Thena(reviewer).with_options(log=False) as app:
        assert_type(app.run_sync("Review.").output, Verdict)


async def each_kind_of_output() -> None:
    assert_type((await Thena(writer).run()).output, str)
    assert_type((await Thena(asker).run()).output, Verdict | Question)
    assert_type((await Thena(router).start()).output, Literal["refund", "other"])
    assert_type(Thena(lister).run_sync().output, list[Verdict])
    assert_type(Thena(scorer).run_sync().output, int)
    assert_type(Thena(count_words).run_sync().output, int)


def a_workflow_gives_what_its_last_step_gives(steps: list[Step[Any]]) -> None:
    review = Workflow("review", writer, count_words, reviewer)
    assert_type(Thena(review).run_sync().output, Verdict)
    assert_type(Thena(Workflow("count", review, count_words)).run_sync().output, int)
    rounds = loop(writer, reviewer, until=lambda ctx: ctx.output.approved)
    assert_type(Thena(Workflow("rounds", rounds)).run_sync().output, Verdict)
    assert_type(Thena(parallel(writer, reviewer)).run_sync().output, list[Any])
    assert_type(loop(reviewer, until=bool, on_exhausted=writer), Step[Any])
    Thena(Workflow("built", *steps)).run_sync()
    Thena(loop(*steps, until=bool)).run_sync()


def mistakes() -> None:
    print(Thena(reviewer).run_sync().output.aproved)  # wrong
    print(Thena(writer).run_sync().output + 1)  # wrong
    print(Thena(asker).run_sync().output.approved)  # wrong
    print(Thena(router).run_sync().output == "refunds")  # wrong
    print(Thena(Workflow("review", writer, reviewer)).run_sync().output.upper())  # wrong
    print(Thena(reviewer).run("Not awaited.").output)  # wrong
    print(Thena(reviewer).run_sync().usage.input_tokens + 1)  # wrong
    print(Thena(reviewer).run_sync().status == "finished")  # wrong
    Agent("nobody")  # wrong
    Agent("writer", provider=MODEL, max_turns="5")  # wrong
    Agent("reviewer", provider=MODEL, output=Verdict(True))  # wrong
    Workflow("listed", [writer, reviewer])  # wrong
    loop(writer, until=True)  # wrong
