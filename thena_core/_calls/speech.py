"""What listeners hear of a reply while it is being written."""

from __future__ import annotations

import re
from collections.abc import Callable

from thena_core._calls.reply_text import CALL, THINK, THINK_END, THINK_START

_CALL_START = re.compile(
    r'(```\w*\s*)?(<tool_call>|\[?\s*\{\s*"(name|arguments|parameters|id|type|function)")'
)
_ENOUGH_TO_TELL = 40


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
        while (opened := THINK_START.match(text, at)) and (end := text.find(THINK_END, at)) >= 0:
            self._thought, at = True, end + len(THINK_END)
        text = text[at:]
        start = text.lstrip()
        text = start if self._thought else text
        undecided = len(text) < _ENOUGH_TO_TELL
        if opened:
            self._mode = Speech._thinking
            self._thinking(start)
        elif self._tools and _CALL_START.match(start):
            self._mode = _mute
        elif THINK.startswith(start) or (self._tools and undecided and start[0] in "`[{"):
            self._held = text
            if not undecided and not start:
                self._mode = _mute  # Nothing but white space so far, and maybe without end.
        else:
            self._watching(text)

    def _thinking(self, text: str) -> None:
        _, closed, rest = text.partition(THINK_END)
        if closed:
            self._thought, self._mode = True, Speech._opening
            self._opening(rest)
        else:
            self._held = text[-len(THINK_END) :]

    def _watching(self, text: str) -> None:
        """Plain text, up to where a `<tool_call>` tag starts or may be starting."""
        self._mode = None
        if self._tools:
            if (tag := text.find(CALL)) >= 0:
                self._mode, text = _mute, text[:tag]
            elif (tag := text.rfind("<")) >= 0 and CALL.startswith(text[tag:]):
                self._mode, self._held, text = Speech._watching, text[tag:], text[:tag]
        if text:
            self._said.append(text)
            self._say(text)


def _mute(speech: Speech, text: str) -> None:
    """From here on, only the finished reply can tell what is answer text."""
