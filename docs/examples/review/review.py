"""Reviews a folder of code: a planner, a fan-out over files, a loop with a reviewer, a verdict.

    pip install . plugins/{http,ollama,budget,redact,log,report}
    python docs/examples/review/review.py FOLDER [PROVIDER]

It needs a capable model. The default is "ollama:qwen3".
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from thena_core import Agent, Context, Sampling, Thena, ToolError, Workflow, loop, printable

HERE = Path(__file__).parent
MODEL = "ollama:qwen3"
SOURCE_SUFFIXES = {".c", ".go", ".java", ".js", ".py", ".rs", ".ts"}
MAX_FILE_BYTES = 50_000


@dataclass
class Plan:
    files: list[str]
    focus: str


@dataclass
class Finding:
    line: int
    fault: str


@dataclass
class Check:
    review_is_sound: bool
    objections: list[str]
    code_is_ready: bool


@dataclass
class Verdict:
    approved: bool
    review: str
    open_objections: list[str]


@dataclass
class Desk:
    draft: str = ""


def list_files(ctx: Context[Path]) -> list[str]:
    """List the source files under review."""
    files = (file.relative_to(ctx.data) for file in ctx.data.rglob("*"))
    return sorted(
        file.as_posix()
        for file in files
        if file.suffix in SOURCE_SUFFIXES
        and not any(part.startswith(".") or part == "node_modules" for part in file.parts)
        and (ctx.data / file).resolve().is_relative_to(ctx.data)
    )


def read_file(path: str, ctx: Context[Path]) -> str:
    """Read one source file, with line numbers."""
    # The model chooses the path, so it gets nothing but what was listed.
    if path not in list_files(ctx):
        raise ToolError(f"{path} is not one of the files under review.")
    if (ctx.data / path).stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{path} is too large to review.")
    lines = (ctx.data / path).read_text(encoding="utf-8-sig", errors="replace").split("\n")
    return "\n".join(f"{number} {line}" for number, line in enumerate(lines, 1))


def role(name: str, **options) -> Agent:
    sampling = Sampling(context_size=32_768)
    return Agent(
        name, provider=MODEL, instructions=HERE / f"{name}.md", sampling=sampling, **options
    )


planner = role("planner", tools=[list_files], output=Plan)
inspector = role("inspector", tools=[read_file], output=list[Finding])
writer = role("writer")
reviewer = role("reviewer", tools=[read_file], output=Check)


async def inspect_files(ctx: Context) -> dict[str, list[Finding]]:
    plan: Plan = ctx.output
    prompts = [f"Review {file}. {plan.focus}" for file in plan.files]
    return dict(zip(plan.files, await ctx.map(inspector, prompts, limit=4), strict=True))


async def keep_draft(ctx: Context[Path, Desk]) -> None:
    ctx.shared.draft = ctx.output


async def decide(ctx: Context[Path, Desk]) -> Verdict:
    check: Check = ctx.output
    return Verdict(
        check.review_is_sound and check.code_is_ready, ctx.shared.draft, check.objections
    )


review = Workflow(
    "review",
    planner,
    inspect_files,
    loop(
        writer,
        keep_draft,
        reviewer,
        until=lambda ctx: ctx.output.review_is_sound,
        max_iterations=3,
        on_exhausted=lambda ctx: ctx.output,  # The verdict then lists the open objections.
    ),
    decide,
    shared=Desk,
)


def main(folder: str, provider=None) -> int:
    with Thena(review, log=True, report=True, budget={"max_chat_calls": 60}) as app:
        result = app.run_sync("Review this code.", data=Path(folder).resolve(), provider=provider)
    if result.status != "done":
        print(f"No verdict: {result.reason}")
        return 2
    verdict: Verdict = result.output
    # The model has read a stranger's code, so what it writes must not drive the terminal.
    print(printable("\n".join([verdict.review, *verdict.open_objections]), keep="\n\t"))
    print("Approved." if verdict.approved else "Not approved.")
    return 0 if verdict.approved else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
