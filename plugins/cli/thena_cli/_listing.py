"""`thena plugins`: what is installed, and what is wrong with it."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterator
from importlib.metadata import EntryPoint
from typing import Any

import attrs

from thena_cli import _group
from thena_cli._console import Console, one_line
from thena_cli._failures import no_step
from thena_core import ConfigError, ConversionError, Thena, to_json

_SECRET = re.compile(r"^\w*(key|token|secret|password)|://\S*@", re.IGNORECASE)


def print_plugins(*, as_json: bool) -> None:
    console = Console()  # First, since a plugin may print as it is imported.
    off = dict.fromkeys(_group.installed(_group.AUTOMATIC), False)
    plugins = [_plugin(claims, off) for claims in _group.installed(*_group.PLUGINS).values()]
    commands = list(map(_command, _group.installed(_group.COMMANDS).values()))
    if as_json:
        console.write(to_json({"plugins": plugins, "commands": commands}) + "\n")
    else:
        blocks = [*map(_plugin_lines, plugins), *map(_command_lines, commands)]
        text = "\n\n".join("\n".join(lines) for lines in blocks)
        console.write((text or "No plugin is installed.") + "\n")
    console.close()


def _origin(entry: EntryPoint) -> dict[str, Any]:
    version = entry.dist and entry.dist.version
    return {"name": entry.name, "distribution": _group.owner(entry), "version": version}


def _plugin(claims: list[EntryPoint], off: dict[str, Any]) -> dict[str, Any]:
    automatic = any(entry.group == _group.AUTOMATIC for entry in claims)
    facts = _origin(claims[0]) | {"automatic": automatic, "hooks": [], "settings": []}
    try:
        cls = _group.load(claims, type, "a class")
    except _group.BrokenEntryError as error:
        return facts | {"error": error.message}
    hooks = [name for name in dir(cls) if name.startswith("thena_")]
    return facts | {"hooks": hooks, "settings": list(_settings(cls)), "error": _refusal(cls, off)}


def _refusal(cls: type, off: dict[str, Any]) -> str | None:
    """What the kernel would say of its hooks."""
    try:
        plugin = cls()
    except (Exception, SystemExit):  # It may need settings, and is not broken for that.
        return None
    try:
        Thena(no_step, plugins=[plugin], **off)
    except ConfigError as error:
        return str(error)
    return None


def _settings(cls: type) -> Iterator[dict[str, Any]]:
    try:
        parameters = inspect.signature(cls).parameters.values()
    except ValueError:  # A subclass of a built-in type has none to read.
        return
    for each in parameters:
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            required = each.default is each.empty
            default = None if required else _default(cls, each)
            kind = None if each.annotation is each.empty else _type_name(each.annotation)
            yield {"name": each.name, "type": kind, "required": required, "default": default}


def _type_name(annotation: object) -> str:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"(?<![\w'\".])([a-z_]\w*\.)+", "", text)  # Without the names of modules.


def _default(cls: type, parameter: inspect.Parameter) -> object:
    name, value = parameter.name, parameter.default
    field: Any = None
    if attrs.has(cls):
        field = next((each for each in attrs.fields(cls) if each.alias == name), None)
        factory = field and getattr(field.default, "factory", None)
    else:
        field = getattr(cls, "__dataclass_fields__", {}).get(name)
        factory = field and field.default_factory
    if callable(factory):
        if factory not in (dict, list, set, tuple):
            return "<computed>"
        value = factory()
    # A plugin may have read its default from the environment.
    secret = not getattr(field, "repr", True) or _SECRET.search(f"{name} {value}")
    if secret and value and isinstance(value, str):
        return "<hidden>"
    try:
        return json.loads(to_json(value))
    except ConversionError:
        return f"<{type(value).__name__}>"


def _command(claims: list[EntryPoint]) -> dict[str, Any]:
    try:
        described = {"help": _group.load_command(claims).get_short_help_str(90), "error": None}
    except _group.BrokenEntryError as error:
        described = {"help": None, "error": error.message}
    return _origin(claims[0]) | described


def _heading(title: str, facts: dict[str, Any]) -> Iterator[str]:
    always = ", on once installed" if facts.get("automatic") else ""
    yield f"{title} ({facts['distribution']} {facts['version']}{always})"
    if facts["error"]:
        yield f"  BROKEN: {one_line(facts['error'])}"


def _plugin_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield from _heading(facts["name"], facts)
    if facts["hooks"]:
        yield f"  hooks: {', '.join(facts['hooks'])}"
    for each in facts["settings"]:
        value = "(required)" if each["required"] else f"= {to_json(each['default'])}"
        yield f"  {each['name']}{': ' + each['type'] if each['type'] else ''} {value}"


def _command_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield from _heading(f"thena {facts['name']}", facts)
    if facts["help"]:
        yield f"  {facts['help']}"
