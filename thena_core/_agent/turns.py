"""The agent loop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import attrs

from thena_core._agent.conversation import Conversation
from thena_core._agent.instructions import system_prompt
from thena_core._calls.chat import Chat
from thena_core._calls.tool_calls import ToolTurn
from thena_core._calls.tools import Tool, as_tool, by_name
from thena_core._errors import ConfigError, IncompleteReplyError, LimitError, ToolError, suggest
from thena_core._plugins.dispatch import chain
from thena_core._steps.context import Context
from thena_core._steps.step import output_content
from thena_core._types.messages import Message, copy_with
from thena_core._types.provider import Provider, Reply, Request

if TYPE_CHECKING:
    from thena_core._agent.agent import Agent

_EMPTY = (
    "Your reply was empty, or held a tool call that the server could not read. "
    "Give your answer, or call one of the tools on offer with valid JSON."
)
_INCOMPLETE = {
    "length": "ran into its token limit. Raise max_tokens or context_size in Sampling.",
    "refusal": "was a refusal.",
    "content_filter": "was stopped by the provider's content filter.",
}


class Turns:
    """One agent's work on one task."""

    def __init__(self, agent: Agent[Any], ctx: Context, provider: Provider) -> None:
        self._agent, self._ctx, self._provider = agent, ctx, provider
        self._talk = Conversation(agent.name, ctx)
        self._tools = agent._tools_by_name
        self._system: tuple[Message, ...] = ()
        self._must_call = agent.tool_choice
        self._must_answer = False
        self._stale = True
        # What the last request had besides its messages, which seldom changes between turns.
        self._request = Request(
            messages=(), sampling=agent.sampling, provider=provider, resources=ctx.resources
        )

    async def run(self) -> Any:
        agent, ctx, state, fails = self._agent, self._ctx, self._ctx.state, 0
        for _ in range(agent.max_turns):
            if self._stale or state.tasks or state.memory:
                await self._refresh()
            chat = Chat(ctx, self._provider)
            reply = await chat.run(self._next_request(chat))
            if reply.finish_reason in _INCOMPLETE:
                _refuse_half_an_answer(reply)
            if reply.message.tool_calls:
                failure = await self._call_tools(reply.message)
            else:
                try:
                    return await self._accept(reply.message)
                except ToolError as error:
                    failure = str(error)
                    chat.withdraw()
                    self._talk.reject(reply.message, failure)
            fails = 0 if failure is None else fails + 1
            if fails == agent.max_fails:
                raise LimitError(
                    f"{agent.name!r} failed max_fails={fails} turns in a row. "
                    f"The model was last told: {failure}"
                )
        raise LimitError(
            f"{agent.name!r} used max_turns={agent.max_turns} turns and gave no answer. "
            "Raise max_turns if the task needs more."
        )

    def _next_request(self, chat: Chat) -> Request:
        if self._ctx._run.feed:
            chat.stream_to_listeners(tools=bool(self._tools))
        messages = (*self._system, *self._talk.messages)
        turn = {"messages": messages, "on_text": chat.on_text, "on_retry": chat.on_retry}
        return copy_with(self._request, turn)

    async def _refresh(self) -> None:
        """Work out the system message, the tools and the answer's form for this turn."""
        agent, ctx, typed = self._agent, self._ctx, self._agent._typed
        instructions, specs = await agent._read_instructions(ctx), agent._specs
        if ctx._hooks.prompt:
            instructions = await chain(ctx._hooks.prompt, ctx, instructions, _as_prompt)
        if ctx._hooks.tools:
            offered = await chain(ctx._hooks.tools, ctx, list(agent.tools), self._as_tools)
            self._tools = by_name(self._as_tools(offered))
            specs = tuple(tool.spec for tool in self._tools.values())
        state = ctx.state
        system = system_prompt(instructions, state, typed.instruction if typed else "")
        if not self._system or self._system[0].content != system:
            self._system = (Message(role="system", content=system),) if system else ()

        choice = self._must_call and self._tool_choice(self._must_call)
        if choice and choice in self._tools:
            # Ollama and llama-server ignore a named choice, but cannot call what they do not see.
            specs = (self._tools[choice].spec,)
        # Most servers call no tool once they have a schema. So with tools on offer the schema
        # is only in the prompt, until an answer shows that the model needs holding to it.
        schema = typed.schema if typed and (self._must_answer or not specs) else None
        choice = "none" if self._must_answer and specs else choice
        form = {"tools": specs, "tool_choice": choice, "output_schema": schema}
        self._request = copy_with(self._request, form)
        changing = (ctx._hooks.prompt, ctx._hooks.tools, state.tasks, state.memory, choice)
        self._stale = any(changing) or not isinstance(agent.instructions, str)

    def _as_tools(self, offered: object) -> list[Tool]:
        if isinstance(offered, str) or not isinstance(offered, Iterable):
            raise ConfigError(
                f"A thena_tools hook returned a {type(offered).__name__}. Return a list of tools."
            )
        made: dict[Any, Tool] = self._ctx.local(Turns, dict)
        return [
            each
            if isinstance(each, Tool)
            else made.get(each) or made.setdefault(each, as_tool(each))
            for each in offered
        ]

    def _tool_choice(self, choice: str) -> str:
        if choice in self._tools or (choice == "required" and self._tools):
            return choice
        raise ConfigError(
            f"{self._agent.name!r} has tool_choice={choice!r}, but no such tool is on offer. "
            + suggest(choice, self._tools, "On offer")
        )

    async def _call_tools(self, message: Message) -> str | None:
        """What the model is told, if every call failed."""
        turn, under_way = ToolTurn(self._ctx, self._tools, message), self._ctx._branch.under_way
        self._must_call, self._must_answer = None, False
        under_way[turn] = turn.add_to
        try:
            await turn.run()
        finally:
            # Calls and results enter the history together, whatever has happened.
            del under_way[turn]
            self._talk.add(whole := turn.messages())
        results = whole[1:]
        for result in results:
            if not result.is_error:
                return None
        return results[-1].text

    async def _accept(self, message: Message) -> Any:
        """The answer in `message`, or a `ToolError` with what to tell the model."""
        ctx, typed, text = self._ctx, self._agent._typed, message.text
        self._must_answer, self._stale = False, True
        if self._must_call:  # Ollama and llama-server take `tool_choice` and ignore it.
            wanted = "a tool" if self._must_call == "required" else f"the tool {self._must_call}"
            raise ToolError(f"Call {wanted} before you answer.")
        if not text.strip():
            raise ToolError(_EMPTY)
        answer = text
        if typed:
            self._must_answer = True
            answer = typed.read(text)
            self._must_answer = False
        message = copy_with(message, {"author": self._agent.name})
        if ctx._hooks.response:
            before = output_content(answer)
            answer = await chain(ctx._hooks.response, ctx, answer)
            if (after := output_content(answer)) != before:
                message = attrs.evolve(message, content=after, reasoning=None, opaque=None)
        self._talk.add([message])
        return answer


def _as_prompt(returned: object) -> str:
    if not isinstance(returned, str):
        raise ConfigError(f"A thena_prompt hook returned a {type(returned).__name__}. Return text.")
    return returned


def _refuse_half_an_answer(reply: Reply) -> None:
    cause = _INCOMPLETE[reply.finish_reason]
    if not (reply.finish_reason == "length" and reply.message.tool_calls):
        said = f" It said: {reply.message.text[:300]}" if reply.finish_reason == "refusal" else ""
        error = IncompleteReplyError(f"The reply of {reply.model} {cause}{said}")
        error.reply = reply
        raise error
