"""One command sets every version, and the pins between the distributions."""

import re
import shutil
import sys
from importlib.metadata import PathDistribution
from zipfile import Path as ZipPath

import pytest
from distributions import NAMES, ROOT, folder, is_ours, project
from environments import build, run
from packaging.requirements import Requirement

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


@pytest.fixture
def copy(clone, tmp_path):
    return shutil.copytree(clone, tmp_path / "copy")


def set_version(copy, *arguments, fails=False):
    return run(sys.executable, copy / ".ci/set-version", *arguments, cwd=copy.parent, fails=fails)


def changes(copy):
    return run("git", "status", "--porcelain", cwd=copy).splitlines()


def test_the_checkout_is_as_the_command_leaves_it(copy):
    version = project(ROOT)["version"].partition("+")[0]
    set_version(copy, version)
    assert changes(copy) == [], f"Run .ci/set-version {version}"


def test_every_wheel_has_the_new_version_and_pins_it(copy, tmp_path):
    set_version(copy, "2.10.0rc1")
    old_pin = f"thena-.*=={re.escape(project(ROOT)['version'])}"
    assert run("git", "grep", "-E", old_pin, "--", ":!tests", cwd=copy, fails=True) == ""
    for name in NAMES:
        _, wheel = build(copy / folder(name), tmp_path / name)
        built = PathDistribution(ZipPath(wheel, f"thena_{name}-2.10.0rc1+source.dist-info/"))
        assert (built.name, built.version) == (f"thena-{name}", "2.10.0rc1+source")
        pins = {str(each.specifier) for each in filter(is_ours, map(Requirement, built.requires))}
        assert pins == (set() if name == "core" else {"==2.10.0rc1+source"})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_release_has_no_label_and_all_else_is_kept(newline, copy):
    template = """[project]
name="thena-new"
version = "{}"  # A comment.
description = "thena-core, but more"
dependencies = ['thena-core{}', "attrs>=25"]
optional-dependencies.more = ["thena-local[embed]{}; os_name == 'posix'"]
""".replace("\n", newline)
    (copy / "plugins/new").mkdir()
    path = copy / "plugins/new/pyproject.toml"
    path.write_bytes(template.format("0.0.1", "", " >=0.1,<2").encode())
    set_version(copy, "1.0.0", "--for-registry")
    assert path.read_bytes() == template.format("1.0.0", "==1.0.0", "==1.0.0").encode()


@pytest.mark.parametrize(
    "version", ["", "next", "1.2", "v1.2.0", "1.02.0", "1.2.0+mine", "1.2.0\n"]
)
def test_a_wrong_version_changes_nothing(version, copy):
    assert "is not a version such as 1.2.0" in set_version(copy, version, fails=True)
    assert changes(copy) == []


@pytest.mark.parametrize("text", ["[project", '[project]\nname = "thena-zzz"'])
def test_one_broken_file_changes_nothing(text, copy):
    (copy / "plugins/zzz").mkdir()
    (copy / "plugins/zzz/pyproject.toml").write_text(text)
    assert "plugins/zzz/pyproject.toml is wrong" in set_version(copy, "1.2.0", fails=True)
    assert changes(copy) == ["?? plugins/zzz/"]
