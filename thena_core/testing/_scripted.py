"""A model that says what it was given."""

from __future__ import annotations

from collections import deque
from typing import Any

from thena_core._errors import ConfigError
from thena_core._plugins.dispatch import settle
from thena_core._types.messages import Message, ToolCall
from thena_core._types.provider import Reply, Request, Sampling
from thena_core._types.usage import Price, Usage


def tool_call(name: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(name=name, arguments=arguments)


class ScriptedProvider:
    """Gives its replies in order, and keeps what it was sent in `requests`.

    A string is an answer, `tool_call(...)` or a list of them is a tool turn, a `Reply` is itself,
    an exception is raised, and a function of the request (async or not) gives any of those.
    `usage` is what each answer and tool turn reports.
    """

    name = "scripted"

    def __init__(
        self,
        *replies: Any,
        model: str = "scripted",
        usage: Usage | None = None,
        price: Price | None = None,
        sampling: Sampling | None = None,
    ) -> None:
        self.model, self.price, self.sampling = model, price, sampling
        self.requests: list[Request] = []
        self._replies = deque(replies)
        self._usage = usage or Usage()

    async def chat(self, request: Request) -> Reply:
        self.requests.append(request)
        if not self._replies:
            # A `ConfigError` is not absorbed by a parent agent or a `thena_error` hook.
            raise ConfigError(
                f"ScriptedProvider has no reply left for model call {len(self.requests)}. "
                f"That call ended with: {request.messages[-1].text[:200]!r}"
            )
        reply = self._replies.popleft()
        if callable(reply) and not isinstance(reply, type):
            reply = await settle(reply(request))
        if isinstance(reply, Reply):
            return reply
        if isinstance(reply, str):
            return Reply(message=Message(role="assistant", content=reply), usage=self._usage)
        if isinstance(reply, BaseException | type):
            raise reply
        calls = reply if isinstance(reply, list | tuple) else [reply]
        if not all(isinstance(call, ToolCall) for call in calls):
            raise ConfigError(
                f"ScriptedProvider cannot reply with a {type(reply).__name__}. "
                "Write a typed answer as JSON text."
            )
        message = Message(role="assistant", tool_calls=calls)
        return Reply(message=message, finish_reason="tool_calls", usage=self._usage)
