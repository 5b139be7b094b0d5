"""Turns a conversation into a prompt, for models with and without a tool template."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from thena_core import Message, ProviderError, ToolCall, ToolSpec
from thena_local._calls import CallSyntax
from thena_local._template import Template

Turn = dict[str, Any]

_TAUGHT_SYNTAX = CallSyntax(name_key="tool", arguments_key="arguments")
_MOST_EXAMPLES = 4
_PLACEHOLDERS = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}

_PROBE_TOOL = ToolSpec(
    name="probe", description="PROBE_TOOL", schema={"type": "object", "properties": {}}
)
_PROBE_HISTORY = (
    Message(role="user", content="?"),
    Message(role="assistant", tool_calls=[ToolCall(id="call00000", name="probe")]),
    Message(role="tool", call_id="call00000", content="PROBE_RESULT"),
)
_PROBE_CALL = re.compile(
    r'(<tool_call>\s*)?\{"name": "probe", "(arguments|parameters)": \{\}\}(\s*</tool_call>)?'
)


class Prompts:
    """`native` says that the template writes tool calls, in a form that a grammar can hold.

    Any other model is taught a form, and gets three prompts, because a small one copies what it
    sees. It decides with examples in view, writes arguments without them, and answers with no
    call in view at all.
    """

    def __init__(self, template: Template) -> None:
        self.template = template
        self._has_system = _shows_system(template)
        syntax = _native_syntax(template)
        self.native = syntax is not None
        self.syntax = syntax or _TAUGHT_SYNTAX

    def write(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        *,
        think: bool | None,
        examples: bool = False,
    ) -> str:
        variables: dict[str, Any] = {} if think is None else {"enable_thinking": think}
        if self.native:
            turns = _native_turns(messages)
            variables["tools"] = _native_tools(tools) or None
        elif tools:
            turns = _turns_that_teach(messages, tools, _examples(tools) if examples else [])
        else:
            turns = _turns_with_results(messages)
        if not self._has_system:
            turns = [
                turn | {"role": "user"} if turn["role"] == "system" else turn for turn in turns
            ]
        prompt = self.template.render(_merged(turns), **variables)
        if think is False and is_thinking(prompt):  # Some templates have no switch.
            prompt += "\n</think>\n\n"
        return prompt


def is_thinking(prompt: str) -> bool:
    return prompt.rstrip().endswith("<think>")


def _shows_system(template: Template) -> bool:
    try:
        return "PROBE" in template.render([_turn("system", "PROBE"), _turn("user", "?")])
    except ProviderError:
        return False


def _native_syntax(template: Template) -> CallSyntax | None:
    """Has the template write one call, and looks at how it did."""
    turns, tools = _native_turns(_PROBE_HISTORY), _native_tools([_PROBE_TOOL])
    try:
        asked, answered = (template.render(each, tools=tools) for each in (turns[:1], turns))
    except ProviderError:
        return None
    call = _PROBE_CALL.search(answered)
    if not call or "PROBE_TOOL" not in asked or "PROBE_RESULT" not in answered:
        return None
    before, key, after = call.groups("")
    if (before and after) or answered[: call.start()] == asked:
        return CallSyntax(name_key="name", arguments_key=key, before=before, after=after)
    return None


def _native_tools(tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    return [
        _function(name=tool.name, description=tool.description, parameters=tool.schema)
        for tool in tools
    ]


def _native_turns(messages: Sequence[Message]) -> list[Turn]:
    turns, names = [], dict[str, str]()
    for message in messages:
        turn = _turn(message.role, _text(message))
        if message.tool_calls:
            names |= {call.id: call.name for call in message.tool_calls}
            turn["tool_calls"] = [
                {"id": call.id, **_function(name=call.name, arguments=call.arguments)}
                for call in message.tool_calls
            ]
        if message.call_id:
            turn |= {"tool_call_id": message.call_id, "name": names.get(message.call_id, "")}
        if message.reasoning:
            turn["reasoning_content"] = message.reasoning
        turns.append(turn)
    return turns


def _turns_that_teach(
    messages: Sequence[Message], tools: Sequence[ToolSpec], examples: list[Turn]
) -> list[Turn]:
    listed = "\n".join(
        f"- {tool.name}: {tool.description} Arguments: {_json(tool.schema)}" for tool in tools
    )
    lesson = (
        f"You can use these tools:\n{listed}\n\n"
        'To use a tool, reply with {"tool": NAME, "arguments": {...}}. '
        "When you need no tool, answer in plain text."
    )
    turns = [_turn("system", message.text) for message in messages if message.role == "system"]
    turns += [_turn("system", lesson), *examples]
    for message in messages:
        if message.role == "tool":
            turns.append(_turn("user", f"Result: {_text(message)}"))
        elif message.role != "system":
            calls = (
                _TAUGHT_SYNTAX.written(call.name, call.arguments) for call in message.tool_calls
            )
            turns.append(_turn(message.role, "\n".join(calls) or message.text))
    return turns


def _examples(tools: Sequence[ToolSpec]) -> list[Turn]:
    turns = [_turn("user", "Hi there."), _turn("assistant", "Hi! How can I help?")]
    for tool in tools[:_MOST_EXAMPLES]:
        call = _TAUGHT_SYNTAX.written(tool.name, _placeholders(tool.schema))
        asked = tool.description.partition("\n")[0] or tool.name
        turns += [_turn("user", asked), _turn("assistant", call)]
    return turns


def _placeholders(schema: dict[str, Any]) -> dict[str, Any]:
    fields = schema.get("properties", {})
    kinds = {
        name: field.get("type") if isinstance(field := fields.get(name), dict) else None
        for name in schema.get("required", ())
    }
    return {name: _PLACEHOLDERS.get(str(kind), "...") for name, kind in kinds.items()}


def _turns_with_results(messages: Sequence[Message]) -> list[Turn]:
    """Tool traffic as facts that follow the question."""
    turns, calls = [], dict[str, str]()
    for message in messages:
        if message.tool_calls:
            calls |= {
                call.id: f"{call.name}({_json(call.arguments)})" for call in message.tool_calls
            }
        elif message.role == "tool":
            call = calls.get(message.call_id or "", "A tool")
            turns.append(_turn("user", f"{call} returned: {_text(message)}"))
        else:
            turns.append(_turn(message.role, message.text))
    if messages and messages[-1].role == "tool":
        turns.append(_turn("user", "Answer from this result."))
    return turns


def _merged(turns: list[Turn]) -> list[Turn]:
    """Many templates insist that the roles alternate."""
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"] != "tool":
            content = f"{merged[-1]['content']}\n\n{turn['content']}"
            merged[-1] = merged[-1] | turn | {"content": content}
        else:
            merged.append(turn)
    return merged


def _text(message: Message) -> str:
    return f"Error: {message.text}" if message.is_error else message.text


def _turn(role: str, content: str) -> Turn:
    return {"role": role, "content": content}


def _function(**fields: Any) -> dict[str, Any]:
    return {"type": "function", "function": fields}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
