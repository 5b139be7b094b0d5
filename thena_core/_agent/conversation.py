"""One agent's view of the history."""

from __future__ import annotations

import attrs

from thena_core._steps.context import Context
from thena_core._types.messages import Message

_NO_RESULT = "This call has no recorded result, and its outcome is unknown."


class Conversation:
    """`messages` is what the agent's model reads. What is added also goes into the history."""

    def __init__(self, author: str, ctx: Context) -> None:
        self._author = author
        self._history = history = ctx.state.history
        # In a loop the agent has read most of the history before.
        read, seen = ctx.kept((Conversation, author)) or ([], [])
        if history[: len(read)] != read:
            read, seen = [], []
        new = history[len(read) :]
        ctx._run.call_ids.update([call.id for message in new for call in message.tool_calls])
        self.messages = seen + _paired(_as_seen_by(author, new))
        ctx.keep((Conversation, author), (read + new, list(self.messages)))
        if not self.messages or self.messages[-1].role in ("assistant", "system"):
            # Servers take a last assistant message for a reply to finish, or refuse it.
            self.tell("Continue." if self.messages else "Begin.")

    def add(self, messages: list[Message]) -> None:
        self.messages += messages
        self._history += messages

    def tell(self, text: str) -> None:
        """Say something to the model that no other agent sees."""
        self.add([Message(role="user", content=text, author=self._author)])

    def reject(self, answer: Message, why: str) -> None:
        if answer.text.strip():
            self.add([attrs.evolve(answer, author=self._author, is_error=True)])
        self.tell(why)


def _as_seen_by(author: str, history: list[Message]) -> list[Message]:
    seen = []
    for message in history:
        if message.author is None or message.author == author:
            seen.append(message)
        elif message.role == "assistant" and not message.tool_calls and not message.is_error:
            seen.append(_labelled(message))
    return seen


def _labelled(output: Message) -> Message:
    label, content = f"[Output of {output.author}]", output.content
    content = f"{label}\n{content}" if isinstance(content, str) else (label, *content)
    return Message(role="user", content=content, author=output.author)


def _paired(messages: list[Message]) -> list[Message]:
    """Callers trim and edit histories, and servers refuse a call or a result that stands alone."""
    paired: list[Message] = []
    unanswered: dict[str | None, None] = {}
    for message in messages:
        if message.role == "tool":
            if message.call_id in unanswered:
                del unanswered[message.call_id]
                paired.append(message)
            continue
        if unanswered or message.tool_calls:
            paired += map(_missing_result, unanswered)
            unanswered = {call.id: None for call in message.tool_calls}
        paired.append(message)
    return [*paired, *map(_missing_result, unanswered)]


def _missing_result(call_id: str | None) -> Message:
    return Message(role="tool", content=_NO_RESULT, call_id=call_id, is_error=True)
