"""What each distribution declares is enough to use it."""

import ast
import json
import sys

import pytest
from distributions import (
    NAMES,
    ROOT,
    TARGETS,
    folder,
    needed_names,
    requirements,
    third_party,
    whole,
)
from environments import program_for
from packaging.utils import canonicalize_name

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


@pytest.mark.parametrize("resolution", ["highest", "lowest-direct"])
@pytest.mark.parametrize("target", TARGETS)
def test_it_works_with_only_what_it_declares(target, resolution, env, wheels, registry):
    assert program_for(target).exists(), (
        f"Add {program_for(target).relative_to(ROOT)}: a short program that really uses "
        f"thena-{target} and asserts on the outcome. See use_budget.py."
    )
    # uv lowers only what is named on its command line.
    direct = map(str, third_party(target)) if resolution == "lowest-direct" else []
    env.install("--resolution", resolution, "--only-binary", ":all:", *wheels(target), *direct)
    assert env.ours() == needed_names(target)
    assert registry.asked == []
    env.use(target)


@pytest.mark.parametrize("target", TARGETS)
def test_every_requirement_has_a_lower_bound(target):
    needed = third_party(target)
    bounded = {
        each.name for each in needed for s in each.specifier if s.operator in (">=", "==", "~=")
    }
    assert {each.name for each in needed} == bounded


@pytest.mark.parametrize("name", NAMES)
def test_it_declares_every_package_that_it_imports(name, env, wheels):
    env.install(*wheels(whole(name)))
    ask = "import importlib.metadata as m, json; print(json.dumps(m.packages_distributions()))"
    owners = json.loads(env.python(ask))
    declared = {canonicalize_name(each.name) for each in requirements(whole(name))}
    imported = imports_of(env.site / f"thena_{name}") - {*sys.stdlib_module_names, f"thena_{name}"}
    by_luck = {
        module: owners.get(module, "not installed")
        for module in imported
        if declared.isdisjoint(map(canonicalize_name, owners.get(module, ())))
    }
    assert not by_luck, f"Declare these in {folder(name)}/pyproject.toml: {by_luck}"


def imports_of(package):
    modules = set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules}
