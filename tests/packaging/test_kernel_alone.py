"""The kernel is small, loads no plugin, and says which plugins are missing."""

import pytest
from distributions import NAMES, PLUGINS, whole

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


def test_the_kernel_is_at_most_five_packages(env, wheels):
    env.install(*wheels("core"))
    assert "thena-core" in env.installed()
    assert len(env.installed()) <= 5


def test_importing_it_loads_no_plugin_though_all_are_installed(env, wheels):
    env.install(*wheels(*map(whole, NAMES)))
    loaded = set(env.python("import sys, thena_core; print(*sys.modules)").split())
    assert "thena_core" in loaded
    unwanted = {"aiohttp", "jinja2", "structlog", *(f"thena_{name}" for name in PLUGINS)}
    assert not loaded & unwanted


@pytest.mark.parametrize(
    ("targets", "listing"),
    [(["core"], "none"), (["budget", "memory", "ollama"], "budget, http, ollama")],
)
def test_naming_a_missing_plugin_says_so_and_lists_the_others(targets, listing, env, wheels):
    env.install(*wheels(*targets))
    for missing, app in {
        "report": "Thena(Agent('a', provider=ScriptedProvider()), report=True)",
        "openai": "Thena(Agent('a', provider='openai:gpt-5'))",
    }.items():
        imports = "from thena_core import *; from thena_core.testing import *"
        error = env.python(f"{imports}; {app}.run_sync('Hi.')", fails=True).splitlines()[-1]
        assert f"No plugin named '{missing}' is installed." in error
        assert listing in error.partition("Installed")[2]
