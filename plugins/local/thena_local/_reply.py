"""Answers one request: free text, a value held to its schema, or tool calls held to theirs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

import attrs

from thena_core import ConfigError, FinishReason, Message, Reply, Request, ToolCall, ToolSpec, Usage
from thena_local._calls import value_grammar
from thena_local._draft import Draft
from thena_local._engine import Engine, SchemaRefusedError
from thena_local._prompts import Prompts, is_thinking

# Enough to see a call begin, inside a code fence too.
_CHARACTERS_TO_DECIDE = 24


def _silence(delta: str) -> None:
    """For what is no part of the answer."""


@attrs.frozen(kw_only=True)
class Writer:
    engine: Engine
    prompts: Prompts
    request: Request
    think: bool | None
    repeat_calls: bool
    say: Callable[[str], None]
    cancelled: threading.Event

    def reply(self) -> Reply:
        request = self.request
        if request.tool_choice == "required":
            return self._forced_call(request.tools)
        if request.tool_choice not in (None, "none"):
            return self._forced_call([t for t in request.tools if t.name == request.tool_choice])
        if request.tool_choice == "none" or not request.tools:
            return self._answer()
        if not self.prompts.native:
            return self._taught_call() or self._answer()
        if request.output_schema is None:
            return self._text_and_calls(self._speak)
        reply = self._text_and_calls(_silence)
        return reply if reply.message.tool_calls else self._answer()

    def _answer(self) -> Reply:
        schema = self.request.output_schema
        if schema is None:
            draft, thought = self._begin((), self.think, self._speak)
            return self._finish(draft, thought + draft.text(self._speak, lambda _: False))
        draft, _ = self._begin((), think=False)
        try:
            return self._finish(draft, draft.json(value_grammar(schema), self._speak))
        except SchemaRefusedError as error:
            raise _refused("the output", error) from None

    def _forced_call(self, tools: Sequence[ToolSpec]) -> Reply:
        if not tools:
            raise ConfigError(
                f"tool_choice={self.request.tool_choice!r} needs such a tool on offer."
            )
        draft, _ = self._begin(self.request.tools, think=False)
        return self._finish(draft, "", [self._call(draft, tools)])

    def _text_and_calls(self, say: Callable[[str], None]) -> Reply:
        """The model writes freely, and the grammar takes over where it begins a call."""
        tools, syntax = self.request.tools, self.prompts.syntax
        draft, thought = self._begin(tools, self.think, say)
        said, calls = thought, list[ToolCall]()
        while True:
            text, calling = self._text_before_call(draft, thought, say)
            said, thought = said + text, ""
            if calling:
                draft.keep(text)
                calls.append(self._call(draft, tools))
            # Only tags let a reply hold several calls.
            if not calling or not syntax.before or draft.cut or calls[-1] in calls[:-1]:
                break
        unique = [call for at, call in enumerate(calls) if call not in calls[:at]]
        return self._finish(draft, said.rstrip() if calls else said, unique)

    def _text_before_call(
        self, draft: Draft, thought: str, say: Callable[[str], None]
    ) -> tuple[str, bool]:
        written = thought

        def call_at() -> int | None:
            return self.prompts.syntax.find(written, self.request.tools)

        def hear(delta: str) -> None:
            nonlocal written
            written += delta
            if call_at() is None:
                say(delta)

        draft.text(hear, lambda _: call_at() is not None)
        return written[len(thought) : call_at()], call_at() is not None

    def _taught_call(self) -> Reply | None:
        if not self._wants_call():
            return None
        reply = self._forced_call(self.request.tools)
        repeated = _just_succeeded(reply.message.tool_calls[0], self.request.messages)
        return None if repeated and not self.repeat_calls else reply

    def _wants_call(self) -> bool:
        """Has the model begin its reply, and looks at how it does."""
        request = self.request
        prompt = self.prompts.write(request.messages, request.tools, think=False, examples=True)
        draft = Draft(self.engine, prompt, request.sampling, self.cancelled)
        # A small model gets the first key wrong, so any object counts where none was asked for.
        any_object = not any(
            "json" in message.text.lower()
            for message in request.messages
            if message.role in ("system", "user")
        )

        def calling(text: str) -> bool:
            if any_object and text.lstrip().startswith("{"):
                return True
            return self.prompts.syntax.find(text, request.tools) is not None

        def decided(text: str) -> bool:
            prose = text.lstrip()[:1] not in ("", "{", "`")
            return prose or calling(text) or len(text) > _CHARACTERS_TO_DECIDE

        return calling(draft.text(_silence, decided))

    def _call(self, draft: Draft, tools: Sequence[ToolSpec]) -> ToolCall:
        syntax = self.prompts.syntax
        draft.keep(syntax.before + syntax.opening)
        try:
            text = draft.json(syntax.grammar(tools), _silence, begun=syntax.opening)
        except SchemaRefusedError as error:
            raise _refused(f"a tool ({', '.join(tool.name for tool in tools)})", error) from None
        draft.keep(text + syntax.after)
        name, arguments = syntax.read(self.prompts.template.restored(text))
        return ToolCall.parse(id=None, name=name or tools[0].name, arguments=arguments)

    def _begin(
        self, tools: Sequence[ToolSpec], think: bool | None, say: Callable[[str], None] = _silence
    ) -> tuple[Draft, str]:
        """A draft, and the tag with which the template has opened its reasoning, if it has."""
        prompt = self.prompts.write(self.request.messages, tools, think=think)
        draft = Draft(self.engine, prompt, self.request.sampling, self.cancelled)
        thought = "<think>" if is_thinking(prompt) else ""
        say(thought)
        return draft, thought

    def _speak(self, delta: str) -> None:
        if spoken := self.prompts.template.spoken(delta):
            self.say(spoken)

    def _finish(self, draft: Draft, text: str, calls: Sequence[ToolCall] = ()) -> Reply:
        template = self.prompts.template
        content = template.restored(template.spoken(text))
        reason: FinishReason = "length" if draft.cut else "tool_calls" if calls else "stop"
        return Reply(
            message=Message(role="assistant", content=content, tool_calls=calls),
            finish_reason=reason,
            usage=Usage(
                chat_calls=1,
                input_tokens=draft.input_tokens,
                output_tokens=draft.output_tokens,
                cost_usd=0.0,
            ),
        )


def _just_succeeded(call: ToolCall, messages: Sequence[Message]) -> bool:
    """Whether the turn before made this very call, and got a result."""
    succeeded = set()
    for message in reversed(messages):
        if message.role != "tool":
            return any(
                old.id in succeeded and (old.name, old.arguments) == (call.name, call.arguments)
                for old in message.tool_calls
            )
        if not message.is_error:
            succeeded.add(message.call_id)
    return False


def _refused(whose: str, error: SchemaRefusedError) -> ConfigError:
    return ConfigError(
        f"The engine's grammar cannot express the schema of {whose}: {error}. "
        "Simplify that part of the schema."
    )
