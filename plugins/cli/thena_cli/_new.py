"""`thena new`: copies a folder of templates, with the name put into their paths and text."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import inspect
import keyword
import os
import re
import sys
from pathlib import Path
from string import Template

import click

import thena_core
from thena_cli._group import PLUGINS, installed

_TEMPLATES = Path(__file__).with_name("templates")
# No longer, so that the lines that hold it stay within a formatter's width.
_NAME = re.compile(r"(?=.{1,30}$)[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
# For each kind, the folder that it goes into and what to type next.
_KINDS = {
    "agent": ("", 'pytest test_$module.py && thena run $module.py "Hello"'),
    "project": ("$name", 'cd $name && pytest && thena run app.py "Hello"'),
    "plugin": ("thena-$dashed", "cd thena-$dashed && pytest"),
}


def create(kind: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise click.UsageError(
            f"{name!r} cannot be a name. Use up to 30 letters and digits, with - or _ between "
            "words, and start with a letter."
        )
    words = _plugin_words(name) if kind == "plugin" else _agent_words(name)
    folder, next_step = (Template(each).substitute(words) for each in _KINDS[kind])
    files = {}
    for source in sorted((_TEMPLATES / kind).rglob("*.tmpl")):
        inside = str(source.relative_to(_TEMPLATES / kind).with_suffix(""))
        inside = re.sub(r"\bdot-", ".", inside).replace("MODULE", words["module"])
        files[Path(folder, inside)] = Template(source.read_text(encoding="utf-8")).substitute(words)
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise click.UsageError(f"Nothing was written, as these exist already: {', '.join(taken)}.")
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
            click.echo(f"Wrote {path}")
    except OSError as error:
        raise click.ClickException(f"Cannot write {error.filename}: {error.strerror}.") from None
    click.echo(f"Next: {next_step}")


def _agent_words(name: str) -> dict[str, str]:
    module = name.lower().replace("-", "_")
    special = module in ("conftest", "setup", "readme") or module.startswith("test_")
    if special or keyword.iskeyword(module) or _is_installed(module):
        module = f"agent_{module}"  # A json.py here would hide the real one from every program.
    return {"name": name, "module": module}


def _is_installed(module: str) -> bool:
    if module in sys.stdlib_module_names:
        return True
    spec = importlib.util.find_spec(module)
    return bool(spec and spec.origin and Path(spec.origin).parent != Path.cwd())


def _plugin_words(name: str) -> dict[str, str]:
    parts = re.split("[-_]", re.sub("^thena[-_]", "", name.lower()))
    option, cls = "_".join(parts), "".join(map(str.capitalize, parts))
    arguments = {*inspect.signature(thena_core.Thena.run).parameters, "step", "max_threads"}
    module = f"thena_{option}"
    if option in arguments or option in installed(*PLUGINS) or _is_installed(module):
        raise click.UsageError(f"Thena or a plugin has the name {option!r}. Choose another.")
    if keyword.iskeyword(cls) or cls in (*thena_core.__all__, "ScriptedProvider"):
        cls += "Plugin"
    if keyword.iskeyword(option):
        option += "_"
    names = {"dashed": "-".join(parts), "module": module, "option": option, "cls": cls}
    return names | {"kernel": importlib.metadata.version("thena-core")}
