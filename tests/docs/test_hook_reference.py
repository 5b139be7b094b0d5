"""Every hook has a section in the reference that matches its specification, and a kernel test."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from thena_core._plugins import hookspecs

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/hooks.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^### (thena_\w+)\n(.*?)(?=^##)", PAGE, re.M | re.S))
SPECS = {
    node.name: node
    for node in ast.parse(inspect.getsource(hookspecs)).body
    if isinstance(node, ast.FunctionDef)
}


def test_the_page_has_every_hook_and_no_other():
    assert SPECS and SECTIONS.keys() == SPECS.keys()


@pytest.mark.parametrize("hook", SPECS)
def test_it_has_its_signature_shape_time_and_failure(hook):
    spec, section = SPECS[hook], SECTIONS[hook]
    shape = ast.get_docstring(spec).partition(":")[0]
    assert f"`{hook}({ast.unparse(spec.args)}) -> {ast.unparse(spec.returns)}`" in section
    assert f"| [`{hook}`](#{hook}) | {shape} |" in PAGE
    assert f"**Shape:** {shape}." in section
    assert "**When:**" in section and "**Failure:**" in section
    assert ("plain `def`" in section) == (hook in hookspecs.PLAIN_HOOKS)


@pytest.mark.parametrize("hook", SPECS)
def test_it_has_an_example_whose_output_is_checked(hook):
    examples = "".join(re.findall(r"^```python\n(.*?)^```", SECTIONS[hook], re.M | re.S))
    assert f"def {hook}(" in examples
    assert re.search(r"print\(.*\)  # .", examples)


@pytest.mark.parametrize("hook", SPECS)
def test_a_kernel_test_implements_it(hook):
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/kernel/*.py"))
    assert re.search(rf"\b{hook}=|def {hook}\(", tests)
