"""The docs' install lines are whole, and those of the page on installing are run."""

import re

import pytest
from distributions import (
    ROOT,
    TARGETS,
    is_ours,
    name_of,
    needed_names,
    requirements,
)
from install_lines import faults, install_lines

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

PATTERNS = [
    "README.md",
    "docs/*.md",
    "plugins/*/README.md",
    "docs/examples/**/*.md",
    "docs/examples/**/*.py",
]
PAGE = (ROOT / "docs/installing.md").read_text(encoding="utf-8")
FILES = {"text": "requirements.txt", "toml": "pyproject.toml"}


def blocks(language, text):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))


def plugins_in(text):
    return set(re.findall(r"plugins/(\w+)", text))


def test_every_install_line_names_all_that_it_needs():
    lines = [
        (page.relative_to(ROOT), line)
        for pattern in PATTERNS
        for page in ROOT.glob(pattern)
        for line in install_lines(page.read_text(encoding="utf-8"))
    ]
    assert lines
    assert [f"{page}: {line}: {fault}" for page, line in lines for fault in faults(line)] == []


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("pip install plugins/budget", "the kernel is not named"),
        ("pip install . ../thena/plugins/budget", "the kernel is not named"),
        ("pip install . plugins/{qdrant,http}", "plugins/memory is not named"),
        ('uv add "$URL" "$URL#subdirectory=plugins/log"', "plugins/redact is not named"),
        ('pip install . "thena-local[embed]"', "thena-local[embed] is a bare name"),
    ],
)
def test_an_incomplete_line_is_found_out(line, fault):
    assert [faults(each) for each in install_lines(f"Run `{line}`.")] == [[fault]]


def row_for(target):
    ours = sorted(needed_names(target) - {name_of(target)})
    others = sorted({each.name for each in requirements(target) if not is_ours(each)})
    return f"| `{target}` | {', '.join(ours)} | {', '.join(others)} |"


def test_the_table_of_needs_is_true():
    rows = list(map(row_for, TARGETS))
    assert re.findall(r"^\| `.*", PAGE, re.M) == rows, "The rows should be:\n" + "\n".join(rows)


@pytest.mark.parametrize("line", re.findall(r"\| `(pip install .*)` \|", PAGE))
def test_each_common_need_installs(line, env, clone, registry):
    env.run("bash", "-c", f"uv {line}", cwd=clone)
    assert registry.asked == []
    assert env.ours() == {"core", *plugins_in(line)}
    print(f"{line}: {len(env.installed())} packages, {env.megabytes():.1f} MB")
    env.python("import " + ", ".join(f"thena_{name}" for name in env.ours()))


@pytest.mark.parametrize(
    ("line", "section"),
    [
        pytest.param(line, section, id=line)
        for section in PAGE.split("\n## ")
        for line in re.findall(r"^(?:pip|uv) .*", blocks("sh", section), re.M)
    ],
)
def test_each_command_installs(line, section, env, clone, registry, wheelhouse):
    def real(text):
        return text.replace("https://example.com/thena.git", clone.as_uri())

    env.add_pip(wheelhouse)
    if line.startswith("uv add"):
        env.run("uv", "init", "--bare")
    files = {name: blocks(language, section) for language, name in FILES.items()}
    for name in filter(files.get, files):
        (env.folder / name).write_text(real(files[name]))
    [export] = re.findall(r"^export .*", real(PAGE), re.M)
    env.run("bash", "-c", f"{export}; {line}", cwd=clone if " plugins/" in line else None)
    assert registry.asked == []
    assert env.ours() == {"core", *plugins_in(line + "".join(files.values()))}
    for name in env.ours() - {"core", "local"}:  # A model is slow, and is run from its wheel.
        env.use(name)
