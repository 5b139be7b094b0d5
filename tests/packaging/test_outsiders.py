"""Other people's plugins: the tutorial and the example distributions work as their pages say."""

import ast
import importlib
import re
import shlex
import sys

import pytest
from distributions import ROOT, is_ours, project, third_party
from environments import build, run
from packaging.requirements import Requirement

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

EXAMPLES = sorted(path.parent for path in ROOT.glob("docs/examples/thena-*/pyproject.toml"))
each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)


def blocks(page):
    """The language, file name and text of each fenced block."""
    fenced = r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```'
    return re.findall(fenced, page.read_text(encoding="utf-8"), re.M | re.S)


def test_the_tutorial(env, clone, registry, tmp_path):
    script, promised = [], []
    for language, file, text in blocks(ROOT / "docs/writing-plugins.md"):
        if file:
            script.append(f"printf %s {shlex.quote(text)} > {file}\n")
        elif language == "sh":
            # `sh -e` passes over a failure to the left of &&.
            script.append(text.replace("/path/to/thena", str(clone)).replace(" && ", "\n"))
        else:
            promised.append(text.strip())
    needed = ["editables", "hatchling", "pytest", *map(str, third_party("core"))]
    run(sys.executable, "-m", "pip", "download", "--dest=wheels", *needed, cwd=tmp_path)
    env.variables["PIP_FIND_LINKS"] = str(tmp_path / "wheels")

    printed = env.run("sh", "-ec", "".join(script))
    assert promised and all(f"\n{text}" in printed for text in promised), printed
    assert registry.asked == []


@each_example
def test_an_example_works_with_only_what_it_declares(
    example, env, clone, wheels, registry, tmp_path
):
    declared = map(Requirement, project(example)["dependencies"])
    ours = {each.name.removeprefix("thena-") for each in declared if is_ours(each)}
    _, wheel = build(clone / example.relative_to(ROOT), tmp_path / "dist")
    env.install(wheel, *wheels(*ours))
    assert env.ours() == {*ours, example.name.removeprefix("thena-")}

    readme = {language: text for language, _, text in blocks(example / "README.md")}
    assert example.name.replace("-", "_") not in readme["python"], "Use its entry point."
    promised = re.findall(r"print\(.*\)  # (.*)", readme["python"])
    assert env.python(readme["python"]).splitlines() == promised
    assert " passed" in env.run("sh", "-c", f"uv {readme['sh']}", cwd=clone)
    assert registry.asked == []


@each_example
def test_an_example_uses_only_public_names(example):
    thenas = f"thena_(?!{example.name.removeprefix('thena-')})"
    for path in example.glob("[!.]*/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                assert not any(each.name.startswith("thena_") for each in node.names), path
            elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                assert ast.unparse(node.value) == "self", (path, node.attr)
            elif isinstance(node, ast.ImportFrom) and re.match(thenas, node.module):
                assert "._" not in node.module, path
                public = importlib.import_module(node.module).__all__
                assert {each.name for each in node.names} <= set(public), path


def test_the_example_provider_is_under_100_lines():
    sources = ROOT.glob("docs/examples/thena-cohere/thena_cohere/*.py")
    assert 0 < sum(len(path.read_bytes().splitlines()) for path in sources) < 100
