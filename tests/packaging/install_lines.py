"""Finds the install lines of a page, and what they name."""

import re
import shlex

from distributions import ROOT, TARGETS, closure, is_ours, name_of, project, with_extras
from packaging.requirements import Requirement

FOLDER = re.compile(
    r"(?:thena-\w+(?:\[(?P<early>.*)\])? @ )?(?P<base>.*?)"
    r"(?P<folder>plugins/\w+|docs/examples/[\w/-]+?)/?(?:\[(?P<late>.*)\])?"
)


def install_lines(text):
    return re.findall(r"(?:uv )?(?:pip install|uv add) [^`&;|\n]+", text.replace("\\\n", " "))


def arguments_of(line):
    words = shlex.split(re.split("install|add", line, maxsplit=1)[1], comments=True)
    return [expanded for word in words for expanded in expand_braces(word)]


def expand_braces(word):
    match = re.fullmatch(r"(.*)\{(.*,.*)\}(.*)", word)
    return [match[1] + one + match[3] for one in match[2].split(",")] if match else [word]


def kernel_beside(base):
    """How the kernel is written, given what stands before `plugins/NAME`."""
    return base.removesuffix("#subdirectory=").rstrip("/") or "."


def faults(line):
    """Each way in which the line would send an installer to a registry for one of ours."""
    arguments = arguments_of(line)
    found = [f"{word} is a bare name" for word in arguments if re.match(r"thena[-_][^@/]*$", word)]
    places = {word.rpartition(" @ ")[2].partition("[")[0].rstrip("/") for word in arguments}
    folders = [match for word in arguments if (match := FOLDER.fullmatch(word))]
    for match in folders:
        for name in sorted(set(map(name_of, closure(*wanted_by(match))))):
            if name == "core":
                if kernel_beside(match["base"]) not in places:
                    found.append("the kernel is not named")
            elif f"plugins/{name}" not in [each["folder"] for each in folders]:
                found.append(f"plugins/{name} is not named")
    return sorted(set(found))


def wanted_by(match):
    """A plugin's folder wants that plugin, and an example's wants what it declares of ours."""
    kind, _, name = match["folder"].partition("/")
    if kind == "plugins" and name in TARGETS:
        extras = match["early"] or match["late"]
        return [with_extras(name, extras.split(",") if extras else [])]
    declared = map(Requirement, project(ROOT / match["folder"]).get("dependencies", []))
    names = [each.name.removeprefix("thena-") for each in filter(is_ours, declared)]
    return [name for name in names if name in TARGETS]
