import functools
import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))

from distributions import ROOT, closure, folder, name_of, third_party
from environments import Environment, build, run
from registry import Registry


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A git repository of the checkout as it is now, so that nothing is built in the checkout."""
    copy = tmp_path_factory.mktemp("clone")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for path in listed.split("\0"):
        if (ROOT / path).is_file():
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, copy / path)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run(*git, "init", "--initial-branch=main", cwd=copy)
    run(*git, "add", ".", cwd=copy)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Copy", cwd=copy)
    return copy


@pytest.fixture(scope="session")
def built(clone, tmp_path_factory):
    """Gives a distribution's sdist and wheel, built amid the litter of a working folder."""
    littered = shutil.copytree(clone, tmp_path_factory.mktemp("littered"), dirs_exist_ok=True)

    @functools.cache
    def sdist_and_wheel(name):
        source = littered / folder(name)
        (source / ".env").write_text("API_KEY=secret")
        (source / f"thena_{name}/__pycache__").mkdir(exist_ok=True)
        (source / f"thena_{name}/__pycache__/old.pyc").touch()
        return build(source, tmp_path_factory.mktemp("dist"))

    return sdist_and_wheel


@pytest.fixture(scope="session")
def wheels(built):
    """Gives the arguments that install targets, and what they need of ours, from the wheels."""
    return lambda *targets: [
        f"thena-{target} @ {built(name_of(target))[1].as_uri()}" for target in closure(*targets)
    ]


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    """Other people's packages for pip, whose only index is ours."""
    place = tmp_path_factory.mktemp("wheelhouse")
    needed = ["hatchling", "setuptools", *map(str, third_party("ollama"))]
    run(sys.executable, "-m", "pip", "download", *needed, cwd=place)
    return place


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def env(tmp_path, registry):
    environment = Environment(tmp_path, registry)
    yield environment
    shutil.rmtree(environment.prefix)  # Some take hundreds of megabytes.
