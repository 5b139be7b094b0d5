"""What hides in a reply's text: reasoning in `<think>` tags, and tool calls written as prose."""

from __future__ import annotations

import re
from collections.abc import Callable, Container
from typing import Any

from thena_core._convert.values import MODEL_DECODER
from thena_core._types.messages import ToolCall

_THINK, _THINK_END = "<think>", "</think>"
_CALL, _CALL_END = "<tool_call>", "</tool_call>"
_CALL_KEYS = {"name", "arguments", "parameters", "id", "type"}
_CALL_START = re.compile(
    r'(```\w*\s*)?(<tool_call>|\[?\s*\{\s*"(name|arguments|parameters|id|type|function)")'
)
_THINK_START = re.compile(r"\s*<think>")
_SPACE = re.compile(r"\s*")
_FENCE = re.compile(r"```\w*")
_CODE_MARK = re.compile(r"`+|~{3,}")
_ENOUGH_TO_TELL = 40


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer. A tag after the answer has begun is part of the answer."""
    thoughts, at = [], 0
    while opened := _THINK_START.match(text, at):
        end = text.find(_THINK_END, opened.end())
        end = len(text) if end < 0 else end
        thoughts.append(text[opened.end() : end].strip())
        at = end + len(_THINK_END)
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
        return _tagged_calls(whole if whole.startswith(_CALL) else text, offered) or (text, [])
    except (ValueError, RecursionError):
        return text, []


def _tagged_calls(text: str, offered: Container[str]) -> tuple[str, list[ToolCall]] | None:
    prose, calls, at, code_marks = [], [], 0, 0
    while (start := text.find(_CALL, at)) >= 0:
        prose.append(text[at:start])
        code_marks += len(_CODE_MARK.findall(prose[-1]))
        line = prose[-1].rpartition("\n")[2].strip()
        at = start + len(_CALL)
        if (
            code_marks % 2
            or line.startswith(">")
            or line.count('"') % 2
            or line.endswith(("'", "“"))
        ):
            prose.append(_CALL)
            continue
        value, at = MODEL_DECODER.raw_decode(text, _skip_space(text, at))
        calls.append(_as_call(value, offered, tagged=True))
        at = _skip_space(text, at)
        if text.startswith(_CALL_END, at):
            at += len(_CALL_END)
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


class Speech:
    """Passes a streamed reply on, holding back whatever may prove not to be answer text."""

    def __init__(
        self, say: Callable[[str], None], withdraw: Callable[[], None], *, tools: bool
    ) -> None:
        self._say = say
        self._withdraw = withdraw
        self._tools = tools
        self._start()

    def _start(self) -> None:
        self._said: list[str] = []
        self._held = ""
        self._thought = False
        self._mode: Callable[[Speech, str], None] | None = Speech._opening  # `None` is plain text.

    def restart(self) -> None:
        self._withdraw()
        self._start()

    def feed(self, delta: str) -> None:
        if self._mode or (self._tools and "<" in delta):
            held, self._held = self._held, ""
            (self._mode or Speech._watching)(self, held + delta)
        elif delta:
            self._said.append(delta)
            self._say(delta)

    def finish(self, text: str) -> None:
        """Say what is left of the final text, which is all of it when nothing was streamed."""
        said = "".join(self._said)
        if not text.startswith(said):
            if text.strip() == said.strip():
                return
            self.restart()
            said = ""
        if len(text) > len(said):
            self._say(text[len(said) :])

    def _opening(self, text: str) -> None:
        at = 0
        while (opened := _THINK_START.match(text, at)) and (end := text.find(_THINK_END, at)) >= 0:
            self._thought, at = True, end + len(_THINK_END)
        text = text[at:]
        start = text.lstrip()
        text = start if self._thought else text
        undecided = len(text) < _ENOUGH_TO_TELL
        if opened:
            self._mode = Speech._thinking
            self._thinking(start)
        elif self._tools and _CALL_START.match(start):
            self._mode = _mute
        elif _THINK.startswith(start) or (self._tools and undecided and start[0] in "`[{"):
            self._held = text
            if not undecided and not start:
                self._mode = _mute  # Nothing but white space so far, and maybe without end.
        else:
            self._watching(text)

    def _thinking(self, text: str) -> None:
        _, closed, rest = text.partition(_THINK_END)
        if closed:
            self._thought, self._mode = True, Speech._opening
            self._opening(rest)
        else:
            self._held = text[-len(_THINK_END) :]

    def _watching(self, text: str) -> None:
        """Plain text, up to where a `<tool_call>` tag starts or may be starting."""
        self._mode = None
        if self._tools:
            if (tag := text.find(_CALL)) >= 0:
                self._mode, text = _mute, text[:tag]
            elif (tag := text.rfind("<")) >= 0 and _CALL.startswith(text[tag:]):
                self._mode, self._held, text = Speech._watching, text[tag:], text[:tag]
        if text:
            self._said.append(text)
            self._say(text)


def _mute(speech: Speech, text: str) -> None:
    """From here on, only the finished reply can tell what is answer text."""
