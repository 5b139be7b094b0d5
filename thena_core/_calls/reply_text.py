"""What hides in a reply's text: reasoning in `<think>` tags, and tool calls written as prose."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Any

from thena_core._convert.values import MODEL_DECODER
from thena_core._types.messages import ToolCall

THINK, THINK_END = "<think>", "</think>"
CALL, CALL_END = "<tool_call>", "</tool_call>"
_CALL_KEYS = {"name", "arguments", "parameters", "id", "type"}
THINK_START = re.compile(r"\s*<think>")
_SPACE = re.compile(r"\s*")
_FENCE = re.compile(r"```\w*")
_CODE_MARK = re.compile(r"`+|~{3,}")


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer. A tag after the answer has begun is part of the answer."""
    thoughts, at = [], 0
    while opened := THINK_START.match(text, at):
        end = text.find(THINK_END, opened.end())
        end = len(text) if end < 0 else end
        thoughts.append(text[opened.end() : end].strip())
        at = end + len(THINK_END)
    return ("\n\n".join(thoughts), text[at:].lstrip()) if thoughts else ("", text)


def unfenced(text: str) -> str:
    """What is inside, when the whole text is one Markdown code block."""
    text = text.strip()
    fence = _FENCE.match(text)
    return text[fence.end() : -3].strip() if fence and text.endswith("```", 3) else text


def rescue_calls(text: str, offered: Container[str]) -> tuple[str, list[ToolCall]]:
    """The text left, and the calls. A call is the whole reply, or is tagged and unquoted."""
    whole = unfenced(text)
    try:
        if whole.startswith(("{", "[")):
            value, end = MODEL_DECODER.raw_decode(whole)
            if end == len(whole) and value:
                items = value if isinstance(value, list) else [value]
                return "", [_as_call(item, offered, tagged=False) for item in items]
        return _tagged_calls(whole if whole.startswith(CALL) else text, offered) or (text, [])
    except (ValueError, RecursionError):
        return text, []


def _tagged_calls(text: str, offered: Container[str]) -> tuple[str, list[ToolCall]] | None:
    prose, calls, at, code_marks = [], [], 0, 0
    while (start := text.find(CALL, at)) >= 0:
        prose.append(text[at:start])
        code_marks += len(_CODE_MARK.findall(prose[-1]))
        line = prose[-1].rpartition("\n")[2].strip()
        at = start + len(CALL)
        if (
            code_marks % 2
            or line.startswith(">")
            or line.count('"') % 2
            or line.endswith(("'", "“"))
        ):
            prose.append(CALL)
            continue
        value, at = MODEL_DECODER.raw_decode(text, _skip_space(text, at))
        calls.append(_as_call(value, offered, tagged=True))
        at = _skip_space(text, at)
        if text.startswith(CALL_END, at):
            at += len(CALL_END)
        elif at < len(text):
            return None
    return ("".join([*prose, text[at:]]).rstrip(), calls) if calls else None


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _as_call(value: Any, offered: Container[str], *, tagged: bool) -> ToolCall:
    if isinstance(value, dict) and value.keys() <= {"function", "id", "type"}:
        value = value.get("function")
    if not isinstance(value, dict) or not value.keys() <= _CALL_KEYS:
        raise ValueError
    name, arguments = value.get("name"), value.get("arguments", value.get("parameters"))
    if not isinstance(name, str) or name not in offered or (arguments is None and not tagged):
        raise ValueError
    call = ToolCall.parse(id=None, name=name, arguments=arguments)
    return ToolCall(name=name, arguments=call.arguments, problem=call.problem, source="rescued")
