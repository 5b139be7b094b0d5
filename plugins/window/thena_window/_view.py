"""One agent's conversation, followed from turn to turn so that no message is measured twice."""

from __future__ import annotations

from bisect import bisect_left
from itertools import accumulate

import attrs

from thena_core import Message, Request, ToolSpec, to_json
from thena_window import _tokens
from thena_window._digest import Digest
from thena_window._shorten import result_to_chars


@attrs.define(eq=False)
class View:
    """Places are indexes into `messages`. No cut before `start` could fit."""

    agent: str | None
    max_messages: float
    max_tokens: float
    max_tool_chars: int | None

    messages: tuple[Message, ...] = ()
    head: int = 0
    """How many system messages come first."""
    start: int = 0
    first_request: int | None = None
    newest_request: int | None = None
    outputs: dict[str, int] = attrs.Factory(dict)
    """Each other step's last output since the newest request."""

    _shaped: list[Message] = attrs.Factory(list)
    _sums: list[int] = attrs.Factory(list)  # Running totals of `_shaped`, with one before it.
    _sizes: dict[int, tuple[Message, int]] = attrs.Factory(dict)
    _form: tuple[tuple[ToolSpec, ...], object] = ((), None)
    _form_tokens: int = 0
    _digest: Digest = attrs.Factory(Digest)

    def copy(self) -> View:
        shaped, sums, sizes = self._shaped.copy(), self._sums.copy(), self._sizes.copy()
        return attrs.evolve(
            self, outputs=self.outputs.copy(), shaped=shaped, sums=sums, sizes=sizes
        )

    def has_the_past_of(self, messages: tuple[Message, ...]) -> bool:
        """Before `start`, where `follow` does not compare."""
        return messages[self.head : self.start] == self.messages[self.head : self.start]

    def follow(self, messages: tuple[Message, ...]) -> bool:
        """Take in this turn's messages, and say whether they only add to the last turn's."""
        before, self.messages = self.messages, messages
        head = next((at for at, m in enumerate(messages) if m.role != "system"), len(messages))
        known, start = len(before), self.start
        continues = head == self.head and start < known and messages[start:known] == before[start:]
        if continues:
            for message in messages[known:]:
                shaped, size = self._measured(message)
                self._shaped.append(shaped)
                self._sums.append(self._sums[-1] + size)
            self._forget_what_cannot_fit()
        else:
            self.head, self.first_request, self.newest_request = head, None, None
            self.outputs = {}
            self._measure_from_the_end()
        self._find_tasks(known if continues else head)
        return continues

    def from_(self, place: int) -> list[Message]:
        return self._shaped[place - self.start :]

    def tokens_from(self, place: int) -> int:
        return self._sums[-1] - self._sums[place - self.start]

    def tokens_at(self, place: int) -> int:
        message, known = self.messages[place], self._sizes.get(place)
        if known is None or (known[0] is not message and known[0] != message):
            known = self._sizes[place] = message, self._measured(message)[1]
        return known[1]

    def overhead(self, request: Request) -> int:
        """The tokens of the system messages, the tools and the answer's schema."""
        if (form := (request.tools, request.output_schema)) != self._form:
            self._form = form
            self._form_tokens = sum([tool.translated(_tokens.in_tool) for tool in request.tools])
            if request.output_schema:
                self._form_tokens += _tokens.in_text(to_json(request.output_schema))
        return self._form_tokens + sum(map(self.tokens_at, range(self.head)))

    def digest(self, count: int) -> str:
        """Of the first `count` messages after the system's."""
        return self._digest.of(self.messages[self.head : self.head + count])

    def turn_of(self, place: int) -> int:
        """For a result, the place of its call. No cut may come between the two."""
        while place > self.start and self.messages[place].role == "tool":
            place -= 1
        return place

    def _measured(self, message: Message) -> tuple[Message, int]:
        message = result_to_chars(message, self.max_tool_chars)
        return message, _tokens.in_message(message) if self.max_tokens < float("inf") else 0

    def _measure_from_the_end(self) -> None:
        shaped, sizes, total = [], [], 0
        for message in reversed(self.messages[self.head :]):
            each, size = self._measured(message)
            shaped.append(each)
            sizes.append(size)
            total += size
            if each.role != "tool" and (total > self.max_tokens or len(sizes) > self.max_messages):
                break
        self.start = len(self.messages) - len(shaped)
        self._shaped, self._sums = shaped[::-1], list(accumulate(reversed(sizes), initial=0))

    def _forget_what_cannot_fit(self) -> None:
        too_many = len(self._shaped) - self.max_messages
        too_large = bisect_left(self._sums, self._sums[-1] - self.max_tokens)
        if (excess := int(max(too_many, too_large)) - 1) > 0:
            gone = self.turn_of(self.start + excess) - self.start
            del self._shaped[:gone], self._sums[:gone]
            self.start += gone

    def _find_tasks(self, since: int) -> None:
        for place, message in enumerate(self.messages[since:], since):
            if message.role != "user":
                continue
            if message.author is None:
                self.newest_request, self.outputs = place, {}
                if self.first_request is None:
                    self.first_request = place
            elif message.author != self.agent:  # Its own are reminders, such as "Continue."
                self.outputs[message.author] = place
