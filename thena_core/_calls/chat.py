"""One model call: what the kernel does once, so that providers only translate."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import attrs

from thena_core._calls.reply_text import Speech, rescue_calls, split_reasoning
from thena_core._convert.values import to_json
from thena_core._errors import ConfigError
from thena_core._plugins.dispatch import around, settle
from thena_core._runtime.execution import Sent
from thena_core._runtime.masking import Fixed
from thena_core._types.messages import Message, ToolCall, copy_with
from thena_core._types.provider import Provider, Reply, Request, ToolSpec, ignore_retry
from thena_core._types.usage import Usage, amounts_of

if TYPE_CHECKING:
    from thena_core._steps.context import Context

_prompt_of = attrgetter("messages", "tools")
_NOTHING_SENT = Sent("", None, (), ())
_CUT_SHORT = "The reply reached its token limit (max_tokens) and this call was cut short."


def check_provider(provider: object) -> None:
    if isinstance(provider, str):
        if not all(provider.partition(":")):
            raise ConfigError(
                f'The provider {provider!r} must be "plugin:model", such as "ollama:qwen3".'
            )
    elif isinstance(provider, type) or not (_is_provider(provider) or callable(provider)):
        raise ConfigError(
            'A provider is "plugin:model", a function of the context, or an object with name, '
            f"model and chat. Got {getattr(provider, '__name__', type(provider).__name__)}."
        )


def _is_provider(value: object) -> bool:
    return hasattr(value, "chat") and hasattr(value, "model") and hasattr(value, "name")


async def resolve_provider(ctx: Context, provider: Any) -> Provider:
    if callable(provider) and not _is_provider(provider):
        function = provider
        # Parallel branches may ask at the same moment, and the function is called once a run.
        lock, made = ctx.local((id(function), "provider"), lambda: (asyncio.Lock(), [function]))
        async with lock:
            if len(made) == 1:
                made.append(await settle(function(ctx)))
        provider = made[1]
    if isinstance(provider, str):
        check_provider(provider)
        provider = await ctx._run.plugins.provider(provider, ctx._hooks, ctx.resources)
    if not _is_provider(provider):
        raise ConfigError(f"Expected a provider, and got a {type(provider).__name__}.")
    found: Provider = provider
    return found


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
            # After a prompt that a hook trimmed, the whole history would be new on every turn.
            shown = ctx._mask and not (ctx._hooks.chat and self._last_sent().by_hook)
            content, plain = self._what_is_new(request) if shown else ({}, {})
            ctx._begin(content, plain)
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
                by_hook = _prompt_of(request) != _prompt_of(asked)
                ctx._emit("note", *self._what_is_new(request, by_hook))
            # Hooks see the ids, but only the reply that they return may keep them.
            reply = _with_ids(await self._call(request), ctx._run.call_ids)
            ctx._run.call_ids.difference_update(each.id for each in reply.message.tool_calls)
            return reply

        try:
            reply = await around(ctx._hooks.chat, ctx, call, asked)
        finally:
            ctx._subject = ()  # The request refers back to this node.
        if ctx._watched and ctx._mask and not self._shown:
            ctx._emit("note", *self._what_is_new(asked))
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

    def _last_sent(self) -> Sent:
        """The last request of the same parent, or else of the nearest one with the same name."""
        ctx, parent = self._ctx, self._ctx.node.parent
        assert parent is not None
        sent, name = ctx._run.sent, f"#{parent.name}"
        return sent.get(parent.id) or ctx._branch.recall(name) or sent.get(name) or _NOTHING_SENT

    def _what_is_new(
        self, request: Request, by_hook: bool = False
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The request as a change to an earlier one, so that a trace does not grow as a square."""
        ctx, messages, before = self._ctx, request.messages, self._last_sent()
        system = messages[0].text if messages and messages[0].role == "system" else None
        messages = messages if system is None else messages[1:]
        now, parent = Sent(ctx.node.id, system, messages, request.tools, by_hook), ctx.node.parent
        assert parent is not None
        name = f"#{parent.name}"
        ctx._run.sent[parent.id] = ctx._run.sent[name] = ctx._branch.memo[name] = now
        self._shown = _prompt_of(request)
        kept = len(before.messages)
        if messages[:kept] != before.messages:
            pairs = zip(messages, before.messages, strict=False)
            kept = next((at for at, (a, b) in enumerate(pairs) if a != b), len(messages))
        content: dict[str, Any] = {"messages": list(messages[kept:])}
        plain: dict[str, Any] = {"base": before.node_id or None, "kept": kept}
        if system != before.system:
            content["system"] = system
        if now.tools != before.tools:
            plain["tools"] = [tool.name for tool in now.tools]
            specs = ", ".join([tool.translated(_written) for tool in now.tools])
            content["tool_specs"] = Fixed(f"[{specs}]")
        return content, plain


def _written(tool: ToolSpec) -> str:
    return to_json(attrs.asdict(tool, recurse=False))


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
