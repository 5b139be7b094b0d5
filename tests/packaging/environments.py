"""Clean virtual environments, whose installers meet our index before any real one."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

UV = Path(sys.executable).with_name("uv")
USES = Path(__file__).parent / "uses"


def run(*command, cwd, env=None, fails=False):
    done = subprocess.run(
        command, cwd=cwd, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert bool(done.returncode) == fails, f"{' '.join(map(str, command))}\n{done.stdout}"
    return done.stdout


def build(source, out):
    """The sdist, and the wheel that is built from it."""
    run(UV, "build", "--python", sys.executable, "--out-dir", out, source, cwd=source)
    return next(out.glob("*.tar.gz")), next(out.glob("*.whl"))


def program_for(target):
    return USES / f"use_{'_'.join(re.findall(r'[a-z0-9]+', target))}.py"


class Environment:
    def __init__(self, place, registry):
        self.prefix, self.folder = place / "venv", place / "work"
        self.folder.mkdir()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST"))}
        self.variables = inherited | {
            "PATH": os.pathsep.join([str(self.prefix / "bin"), str(UV.parent), os.environ["PATH"]]),
            "VIRTUAL_ENV": str(self.prefix),
            "UV_PROJECT_ENVIRONMENT": str(self.prefix),
            "UV_PYTHON": str(self.prefix / "bin/python"),
            # uv stops at the first index that has a name, so no thena-* name gets past ours.
            "UV_INDEX": registry.url,
            "UV_INDEX_STRATEGY": "first-index",
            # pip asks every index that it knows, so it knows only ours.
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": registry.url,
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}",
        }
        self.run(UV, "venv", "--python", sys.executable, self.prefix)
        [self.site] = self.prefix.glob("lib/*/site-packages")

    def run(self, *command, cwd=None, fails=False):
        return run(*command, cwd=cwd or self.folder, env=self.variables, fails=fails)

    def install(self, *arguments):
        self.run(UV, "pip", "install", *arguments)

    def add_pip(self, wheelhouse):
        """The pip that runs these tests, working on this environment and not counted in it."""
        self.variables["PIP_FIND_LINKS"] = str(wheelhouse)
        pip = self.prefix / "bin/pip"
        pip.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pip --python "$VIRTUAL_ENV" "$@"\n')
        pip.chmod(0o755)

    def python(self, code, *, fails=False):
        return self.run("python", "-c", code, fails=fails)

    def use(self, target):
        shutil.copytree(USES, self.folder, dirs_exist_ok=True)
        self.run("python", program_for(target).name)

    def installed(self):
        found = metadata.distributions(path=[str(self.site)])
        return {canonicalize_name(each.name): each for each in found}

    def ours(self):
        names = self.installed()
        return {name.removeprefix("thena-") for name in names if name.startswith("thena-")}

    def megabytes(self):
        return sum(path.stat().st_size for path in self.site.rglob("*") if path.is_file()) / 1e6
