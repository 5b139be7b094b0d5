"""Reads a function's parameters and docstring."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from typing_extensions import get_type_hints

_SECTION = re.compile(
    r"(Args|Arguments|Parameters|Returns|Raises)(:|\n-{3,})[ \t]*$|:(param|returns?|raises)\b",
    re.MULTILINE,
)
_GOOGLE = r"^([ \t]+){name}(?: \(.*?\))?:[ \t]*(.*(?:\n\1[ \t]+\S.*)*)"
_NUMPY = r"^(){name}(?: ?:.*)?((?:\n[ \t]+\S.*)+)"
_SPHINX = r"^():param (?:[^:\n]+ )?{name}:[ \t]*(.*(?:\n[ \t]+\S.*)*)"


def underlying(function: Callable[..., Any]) -> Any:
    """The function or object that has the name and the docstring."""
    while isinstance(function, functools.partial) and "__name__" not in vars(function):
        function = function.func
    return function


def name_of(function: Callable[..., Any]) -> str:
    function = underlying(function)
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Callable[..., Any]) -> bool:
    function = underlying(function)
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def open_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that a caller may set. What a `partial` has bound stays bound."""
    bound = function.keywords if isinstance(function, functools.partial) else {}
    parameters = inspect.signature(function).parameters
    return [parameter for name, parameter in parameters.items() if name not in bound]


def resolve(function: Callable[..., Any], parameter: inspect.Parameter, **known: Any) -> Any:
    """One parameter's annotation, evaluated alone so that a failure concerns only that one."""
    if parameter.annotation is parameter.empty:
        return Any
    source = inspect.unwrap(underlying(function))
    module = sys.modules.get(getattr(source, "__module__", ""))
    namespace = getattr(source, "__globals__", None) or getattr(module, "__dict__", {})
    missing = {name: value for name, value in known.items() if name not in namespace}
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    return get_type_hints(holder, namespace, missing, include_extras=True)["it"]


def documentation(function: Callable[..., Any], names: list[str]) -> tuple[str, dict[str, str]]:
    """The description, and what a Google, NumPy or Sphinx docstring says of each parameter."""
    function = underlying(function)
    text = inspect.getdoc(function) or ""
    if not text and not inspect.isroutine(function):
        text = inspect.cleandoc(type(function).__call__.__doc__ or "")
    starts = (found.start() for found in _SECTION.finditer(text))
    start = next((at for at in starts if at == 0 or text[at - 1] == "\n"), None)
    if start is None:
        return text, {}
    described = {}
    for name in names:
        for style in (_SPHINX, _NUMPY, _GOOGLE):
            if found := re.search(style.format(name=name), text[start:], re.MULTILINE):
                described[name] = " ".join(found[2].split())
                break
    return text[:start].strip(), described
