"""A stranger who registers a `thena-*` name gets nothing installed."""

import pytest
from distributions import NAMES, ROOT, folder, project

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

INSTALLERS = pytest.mark.parametrize("installer", ["pip install", "uv pip install", "uv add"])


@pytest.fixture
def install(installer, env, wheelhouse):
    env.add_pip(wheelhouse)
    env.run("uv", "init", "--bare")
    return lambda *arguments, **options: env.run(*installer.split(), *arguments, **options)


def from_git(clone, name):
    return f"git+{clone.as_uri()}" + ("" if name == "core" else f"#subdirectory={folder(name)}")


@INSTALLERS
def test_the_decoy_is_one_that_installers_would_take(install, env):
    install("thena-core")
    assert env.installed()["thena-core"].version == "99.0"


@INSTALLERS
@pytest.mark.parametrize(
    ("named", "forgotten"), [(["budget"], "core"), (["core", "ollama"], "http")]
)
def test_forgetting_a_distribution_installs_nothing(
    named, forgotten, install, env, clone, registry
):
    refusal = install(*[from_git(clone, name) for name in named], fails=True)
    assert f"thena-{forgotten}=={project(ROOT)['version']}" in refusal
    assert set(registry.asked) == {f"/simple/thena-{forgotten}/"}  # Its list, and no file.
    assert env.installed() == {}


def test_every_plugin_installs_from_git_with_no_lookup(env, clone, registry):
    env.install(*[from_git(clone, name) for name in NAMES])
    assert env.ours() == set(NAMES)
    assert registry.asked == []
