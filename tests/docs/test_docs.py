"""Every Python block in the docs runs, and `print(...)  # text` must print that text."""

import ast
import inspect
import re
import sys
import types
from pathlib import Path

import pytest

from thena_anthropic import Anthropic
from thena_core import Message, Reply
from thena_http import Client
from thena_ollama import Ollama
from thena_openai import OpenAI

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("plugins/*/README.md")),
]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def case(page):
    name = str(page.relative_to(ROOT))
    marks = [pytest.mark.model] if name.startswith("plugins/local") else []
    return pytest.param(page, id=name, marks=marks)


@pytest.fixture
def no_service_is_called(monkeypatch):
    async def chat(self, request):
        return Reply(message=Message(role="assistant", content="Hello."))

    async def post(self, path, body, *_, **__):
        assert path == "api/embed"
        return {"embeddings": [[0.5] for _ in body["input"]]}

    for provider in (Anthropic, Ollama, OpenAI):
        monkeypatch.setattr(provider, "chat", chat)
    monkeypatch.setattr(Client, "post", post)
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, "for-the-example")


@pytest.mark.usefixtures("no_service_is_called")
@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
async def test_examples_run_and_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for block in blocks(page):
        code = compile(block, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(running := eval(code, vars(module))):
            await running
        promised = re.findall(r"print\(.*\)  # (.*)", block)
        printed = capsys.readouterr().out.splitlines()
        assert [line for line in printed if line in promised] == promised, printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
