"""Calls a user's predicate or `ask` with what its parameters name."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

from thena_core import ConfigError, Context

_BY_NAME = {
    **dict.fromkeys(["ctx", "context"], "ctx"),
    **dict.fromkeys(["call", "tool_call", "question", "pending"], "call"),
    **dict.fromkeys(["name", "tool_name"], "name"),
    **dict.fromkeys(["arguments", "args"], "arguments"),
}
_BY_TYPE = {"Context": "ctx", "ToolCall": "call", "Pending": "call", "Question": "call"}


class Callback:
    def __init__(self, function: Callable[..., Any], setting: str) -> None:
        self.function = function
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some functions written in C have no signature.
            parameters = [inspect.Parameter("call", inspect.Parameter.POSITIONAL_ONLY)]
        wanted = [each for each in parameters if _is_wanted(each, first=each is parameters[0])]
        roles = [_role(each) for each in wanted]
        if roles.count(None) == 1:
            roles[roles.index(None)] = "ctx" if {"call", "name"} & set(roles) else "call"
        if None in roles or "data" in roles:
            raise ConfigError(
                f"The function in {setting}= takes ({', '.join(each.name for each in wanted)}). "
                "Write it as `lambda call: ...` or `lambda ctx, call: ...`. "
                "A tool to guard goes in a list: tools=[function]."
            )
        self._roles = list(zip(wanted, map(str, roles), strict=True))

    def __call__(self, ctx: Context, call: Any) -> Any:
        given = {"ctx": ctx, "call": call, "name": call.name, "arguments": call.arguments}
        by_position, by_name = [], {}
        for parameter, role in self._roles:
            if parameter.kind is parameter.KEYWORD_ONLY or _has_default(parameter):
                by_name[parameter.name] = given.get(role)
            else:
                by_position.append(given.get(role))
        return self.function(*by_position, **by_name)


async def settled(value: Any) -> Any:
    # More than once, as an async function may have forgotten an `await` of its own.
    while inspect.isawaitable(value):
        value = await value
    return value


def _has_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is not parameter.empty


def _is_wanted(parameter: inspect.Parameter, *, first: bool) -> bool:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return first and parameter.kind is parameter.VAR_POSITIONAL
    return not _has_default(parameter) or (
        parameter.default is None and _role(parameter) in ("ctx", "call")
    )


def _role(parameter: inspect.Parameter) -> str | None:
    """`"data"` is what a tool would take, and `None` is not known."""
    if parameter.kind is parameter.VAR_POSITIONAL:
        return "call"
    words = re.findall(r"\w+", str(parameter.annotation))
    if role := next(filter(None, map(_BY_TYPE.get, words)), _BY_NAME.get(parameter.name)):
        return role
    if parameter.name.startswith("_"):
        return "unused"
    return None if {"_empty", "Any", "object"} & set(words) else "data"
