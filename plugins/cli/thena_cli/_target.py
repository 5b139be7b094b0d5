"""From `FILE_OR_MODULE[:NAME]` to an app."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from click import UsageError

from thena_core import Step, Thena, Tool

_HOLDERS = (Step, Tool, tuple, list, dict)


def load_app(target: str, off: Iterable[str]) -> Thena[Any]:
    """The plugins named in `off` may be broken, so an app that is made here never loads them."""
    source, _, name = target.rpartition(":")
    if not (source and name.isidentifier()):
        source, name = target, ""
    sys.argv = [source]  # A file that reads its arguments must not find ours.
    names = vars(_import_file(source) if _is_file(source) else _import_module(source))
    name = name or _choose(source, names)
    if name not in names:
        found = ", ".join(_runnable(names)) or "nothing"
        raise UsageError(f"{source} has no {name!r}. What can be run there: {found}.")
    chosen = names[name]
    if isinstance(chosen, Thena):
        return chosen
    if not (isinstance(chosen, Step) or inspect.iscoroutinefunction(chosen)):
        raise UsageError(
            f"{source}:{name} is a {type(chosen).__name__}, and not a Thena, an Agent, "
            "a Workflow or an `async def step(ctx)`."
        )
    options: dict[str, Any] = dict.fromkeys(off, False)
    return Thena(chosen, **options)


def _is_file(source: str) -> bool:
    if source.lower().endswith(".py"):
        return True
    return not all(part.isidentifier() for part in source.split(".")) or Path(source).is_file()


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"There is no file or module {name}.") from None
        raise


def _import_file(source: str) -> ModuleType:
    if not source.lower().endswith(".py"):
        raise UsageError(
            f"The first argument is a .py file or a module, and {source!r} is neither."
        )
    path = Path(source).resolve()
    if not path.is_file():
        raise UsageError(f"There is no file {source}.")
    root, package = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, package = root.parent, [root.name, *package]
    sys.path.insert(0, str(root))
    if package:
        sys.path.append(str(path.parent))  # For siblings imported as `python FILE` would allow.
        parent = importlib.import_module(".".join(package))
        if path.stem == "__init__":
            return parent
    # Under its own name, so that a sibling that imports it gets this module and not a second one.
    name = ".".join([*package, path.stem.replace(".", "_")])
    loaded = sys.modules.get(name)
    if loaded and getattr(loaded, "__file__", None) == str(path):
        return loaded
    if loaded or name in sys.stdlib_module_names:
        name += "_target"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _runnable(names: dict[str, Any]) -> dict[str, Any]:
    found: dict[int, str] = {}
    for name, value in names.items():
        if isinstance(value, Thena | Step) or _is_step_function(value):
            found.setdefault(id(value), name)
    return {name: names[name] for name in found.values()}


def _is_step_function(value: object) -> bool:
    return (
        inspect.isfunction(value)
        and inspect.iscoroutinefunction(value)
        and list(inspect.signature(value).parameters) == ["ctx"]
    )


def _choose(source: str, names: dict[str, Any]) -> str:
    found = _runnable(names)
    if isinstance(names.get("app"), Thena | Step):
        return "app"
    candidates = [name for name, value in found.items() if isinstance(value, Thena)]
    if not candidates:
        inner = {key for value in found.values() for key in _inside(value) - {id(value)}}
        candidates = [name for name, value in found.items() if id(value) not in inner] or [*found]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise UsageError(
            f"{source} has nothing to run. Put a Thena, a Workflow or an Agent at its top level, "
            'outside any function and `if __name__ == "__main__"`.'
        )
    listed = ", ".join(f"{source}:{name}" for name in candidates)
    raise UsageError(f"Name the one to run: {listed}.")


def _inside(outer: object) -> set[int]:
    """The ids of what a step holds, or its functions mention, at any depth."""
    seen, waiting = set(), [outer]
    while waiting:
        for part in _parts(waiting.pop()):
            if id(part) not in seen and (callable(part) or isinstance(part, _HOLDERS)):
                seen.add(id(part))
                waiting.append(part)
    return seen


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, Step):
        return [*value.walk(), getattr(value, "tools", None), getattr(value, "function", None)]
    if isinstance(value, Tool):
        return [value.function]
    if isinstance(value, tuple | list | dict):
        return value.values() if isinstance(value, dict) else value
    if inspect.isfunction(value):
        with suppress(ValueError):  # A variable that it closes over has no value yet.
            used = inspect.getclosurevars(value)
            return [*used.nonlocals.values(), *used.globals.values()]
    return ()
