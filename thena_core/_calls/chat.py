"""One model call: what the kernel does once, so that providers only translate."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import attrs

from thena_core._calls.prompt_changes import last_sent, what_is_new
from thena_core._calls.reply_text import rescue_calls, split_reasoning
from thena_core._calls.speech import Speech
from thena_core._errors import ConfigError
from thena_core._plugins.dispatch import around
from thena_core._types.messages import Message, ToolCall, copy_with
from thena_core._types.provider import Provider, Reply, Request, ignore_retry
from thena_core._types.usage import Usage, amounts_of

if TYPE_CHECKING:
    from thena_core._steps.context import Context

_prompt_of = attrgetter("messages", "tools")
_CUT_SHORT = "The reply reached its token limit (max_tokens) and this call was cut short."


class Chat:
    """A chat node. `on_text` and `on_retry` are for the request that is given to `run`."""

    def __init__(self, parent: Context, provider: Provider) -> None:
        self.on_text: Callable[[str], None] | None = None
        self._speech: Speech | None = None
        self._tell_retry: Callable[..., None] = ignore_retry
        self._provider = provider
        self._shown: object = None  # Not the request, which refers back to this.
        seen = parent._watched or parent._hooks.chat
        self._ctx = parent._child("chat", provider.model) if seen else parent

    def stream_to_listeners(self, *, tools: bool) -> None:
        self._speech = Speech(self._ctx._stream, self._ctx._withdraw, tools=tools)
        self.on_text = self._speech.feed

    def stream_to_caller(self, request: Request) -> None:
        self._tell_retry = request.on_retry
        if request.on_text:
            self._speech = Speech(request.on_text, lambda: None, tools=bool(request.tools))
            self.on_text = self._speech.feed

    def withdraw(self) -> None:
        self._ctx._withdraw()

    def on_retry(self, **notes: object) -> None:
        if notes:
            self._ctx.note(**notes)
        if self._speech:
            self._speech.restart()
        self._tell_retry(**notes)

    async def run(self, request: Request) -> Reply:
        ctx = self._ctx
        ctx._run.checkpoint()
        if ctx._watched:
            self._begin(request)
        try:
            reply = await (self._hooked(request) if ctx._hooks.chat else self._call(request))
            if reply.message.tool_calls:
                reply = _with_ids(reply, ctx._run.call_ids)
            if self._speech:
                self._speech.finish(reply.message.text)
        except BaseException as error:
            if ctx._watched:
                own = ctx._meters[-1]
                if own.chat_calls:  # Unknown here. Totals leave it out, so that they stay usable.
                    own.amounts.append(amounts_of(Usage()))
                ctx._end_early(error)
            raise
        if ctx._watched:
            plain = {"finish_reason": reply.finish_reason, "model": reply.model}
            ctx._end({"reply": reply.message}, "done", plain)
        return reply

    def _begin(self, request: Request) -> None:
        ctx, before = self._ctx, last_sent(self._ctx)
        # After a prompt that a hook trimmed, the whole history would be new on every turn.
        if not ctx._mask or (ctx._hooks.chat and before.by_hook):
            ctx._begin()
        else:
            self._shown = _prompt_of(request)
            ctx._begin(*what_is_new(ctx, request, before))

    def _note_prompt(self, request: Request, *, by_hook: bool) -> None:
        self._shown = _prompt_of(request)
        self._ctx._emit("note", *what_is_new(self._ctx, request, last_sent(self._ctx), by_hook))

    async def _hooked(self, asked: Request) -> Reply:
        ctx, called = self._ctx, False

        async def call(request: Request) -> Reply:
            nonlocal called
            ctx._run.checkpoint()
            if called:
                self.on_retry()
            called = True
            if ctx._watched and ctx._mask and _prompt_of(request) != self._shown:
                # Observers are owed the prompt that the model saw.
                self._note_prompt(request, by_hook=_prompt_of(request) != _prompt_of(asked))
            # Hooks see the ids, but only the reply that they return may keep them.
            reply = _with_ids(await self._call(request), ctx._run.call_ids)
            ctx._run.call_ids.difference_update(each.id for each in reply.message.tool_calls)
            return reply

        try:
            reply = await around(ctx._hooks.chat, ctx, call, asked)
        finally:
            ctx._subject = ()  # The request refers back to this node.
        if ctx._watched and ctx._mask and not self._shown:
            self._note_prompt(asked, by_hook=False)
        if not isinstance(reply, Reply):
            raise ConfigError(
                f"A thena_chat hook returned a {type(reply).__name__}. "
                "Return a Reply, such as the one from `await call_next(request)`."
            )
        return reply

    async def _call(self, request: Request) -> Reply:
        ctx, provider = self._ctx, self._provider
        if request.provider is not provider:  # A hook has chosen another, maybe by its name.
            provider = await ctx.provider(request.provider)
            request = copy_with(request, {"provider": provider, "resources": ctx.resources})
        if defaults := getattr(provider, "sampling", None):
            request = copy_with(request, {"sampling": request.sampling.over(defaults)})
        for meter in ctx._meters:
            meter.chat_calls += 1
        reply = await provider.chat(request)
        message, usage, price = reply.message, reply.usage, getattr(provider, "price", None)
        if message.content or reply.finish_reason == "length":
            message = _understood(reply, request)
        if price or usage.chat_calls != 1:
            cost = price.cost(usage) if price else None
            usage = attrs.evolve(
                usage, chat_calls=1, cost_usd=usage.cost_usd if cost is None else cost
            )
        for meter in ctx._meters:
            meter.amounts.append(amounts_of(usage))
        if message is reply.message and usage is reply.usage and reply.model:
            return reply
        model, finish = reply.model or provider.model, reply.finish_reason
        return Reply(message=message, finish_reason=finish, usage=usage, model=model)


def _understood(reply: Reply, request: Request) -> Message:
    """The message, with reasoning and calls moved out of its text and cut calls disarmed."""
    message = reply.message
    text, calls = message.content, message.tool_calls
    changes: dict[str, Any] = {}
    if isinstance(text, str) and ("<" in text or "{" in text):
        reasoning, answer = split_reasoning(text)
        if not calls and request.tools and request.tool_choice != "none":
            answer, rescued = rescue_calls(answer, {tool.name for tool in request.tools})
            calls = tuple(rescued)
        if answer != text:
            changes = {"content": answer, "reasoning": message.reasoning or reasoning or None}
    if calls and reply.finish_reason == "length":
        # Even arguments that parse may be a part: some servers close the JSON themselves.
        calls = (*calls[:-1], attrs.evolve(calls[-1], problem=_CUT_SHORT))
    if changes or calls != message.tool_calls:
        return attrs.evolve(message, tool_calls=calls, **changes)
    return message


def _with_ids(reply: Reply, taken: set[str]) -> Reply:
    """Servers leave ids out, or number each reply's calls from the start."""
    calls = reply.message.tool_calls
    renamed: dict[int, ToolCall] = {}
    for position, call in enumerate(calls):
        call_id, number = call.id, len(taken)
        while not call_id or call_id in taken:
            # Nine letters and digits, which is the only form that Mistral's models take.
            call_id, number = f"call{number:05}", number + 1
        if call_id != call.id:
            renamed[position] = attrs.evolve(call, id=call_id)
        taken.add(call_id)
    if not renamed:
        return reply
    calls = tuple(renamed.get(position, call) for position, call in enumerate(calls))
    return attrs.evolve(reply, message=attrs.evolve(reply.message, tool_calls=calls))
