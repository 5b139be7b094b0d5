"""Thena's distributions, as the checkout declares them."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PLUGINS = sorted(path.parent.name for path in ROOT.glob("plugins/*/pyproject.toml"))
NAMES = ["core", *PLUGINS]


def folder(name):
    return "." if name == "core" else f"plugins/{name}"


def project(path):
    return tomllib.loads((path / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def extras(name):
    return list(project(ROOT / folder(name)).get("optional-dependencies", {}))


# A target is what a user can ask for: "local", or "local[embed]".
TARGETS = [
    target for name in NAMES for target in (name, *(f"{name}[{extra}]" for extra in extras(name)))
]


def name_of(target):
    return Requirement(target).name


def with_extras(name, chosen):
    return f"{name}[{','.join(sorted(chosen))}]" if chosen else name


def whole(name):
    return with_extras(name, extras(name))


def requirements(target):
    """What the target itself declares."""
    asked = Requirement(target)
    declared = project(ROOT / folder(asked.name))
    optional = [line for extra in asked.extras for line in declared["optional-dependencies"][extra]]
    return [Requirement(line) for line in declared["dependencies"] + optional]


def is_ours(requirement):
    return canonicalize_name(requirement.name).startswith("thena-")


def closure(*targets):
    """The targets, and every one of ours that they stand on."""
    found = set(targets)
    for target in targets:
        for needed in filter(is_ours, requirements(target)):
            found |= closure(with_extras(needed.name.removeprefix("thena-"), needed.extras))
    return found


def needed_names(*targets):
    return {name_of(target) for target in closure(*targets)}


def third_party(*targets):
    return [each for one in closure(*targets) for each in requirements(one) if not is_ours(each)]
