"""What a node is asked to do. A recorded answer is only good for the same question."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

import attrs

from thena_core import Context, ConversionError, Message, Request, ToolSpec, to_json
from thena_journal._record import TEXTS, name_in
from thena_journal._values.codec import Codec

# A script's classes are in `__main__` on one run, and in a module of its name on another.
_MODULE = re.compile(r'(?<="\$": ")[^":]*:')


def comparable(written: object) -> str:
    return _MODULE.sub("", json.dumps(written, sort_keys=True))


def fingerprint(asked: dict[str, Any]) -> str:
    """What must be the same to resume. An agent's instructions and tools may be edited."""
    return comparable([asked.get(key) for key in ("prompt", "arguments", "digest")])


def of_step(ctx: Context, parents_prompt: object, codec: Codec) -> dict[str, Any]:
    if ctx.prompt is parents_prompt:
        return {}
    try:
        return {"prompt": codec.write(ctx.prompt)}
    except ConversionError:
        return {"prompt": to_json(ctx.prompt)}


class Conversation:
    """Describes the model calls under one node, at the cost of only what is new in each.

    `earlier` is that of the same step's last node, which in a loop has read most of the history.
    """

    def __init__(self, earlier: Conversation | None, *, is_agent: bool) -> None:
        self._is_agent = is_agent
        self._messages: tuple[Message, ...] = earlier._messages if earlier else ()
        self._hash: hashlib._Hash = earlier._hash.copy() if earlier else hashlib.sha256()

    def asked(self, request: Request) -> dict[str, Any]:
        messages = request.messages
        has_system = bool(messages) and messages[0].role == "system"
        system = messages[0].text if has_system else ""
        self._digest(messages[1:] if has_system and self._is_agent else messages)
        asked: dict[str, Any] = {"digest": self._hash.hexdigest()[:24], "system": system}
        asked["tools"] = "\n".join([tool.translated(_described) for tool in request.tools])
        if messages and messages[-1].role == "user":
            asked["message"] = messages[-1].text
        if settings := request.sampling.chosen():
            asked["sampling"] = json.loads(to_json(settings))
        return asked

    def _digest(self, messages: tuple[Message, ...]) -> None:
        known = len(self._messages)
        if not (self._is_agent and messages[:known] == self._messages):
            self._hash, known = hashlib.sha256(), 0
        for message in messages[known:]:
            # An agent's other messages come from the record, and name ids that can vary.
            if message.role == "user" or not self._is_agent:
                for part in (message.text.encode(), *[image.data for image in message.images]):
                    self._hash.update(b"%d:%b" % (len(part), part))
        self._messages = messages


def _described(tool: ToolSpec) -> str:
    return to_json(attrs.asdict(tool, recurse=False))


class Texts:
    """Writes what `with_whole_texts` reads."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], str] = {}

    def shortened(self, parent_id: str, asked: dict[str, Any]) -> dict[str, Any]:
        asked, speaker = dict(asked), name_in(parent_id)
        for field in TEXTS:
            text, before = asked.pop(field), self._last.get((speaker, field), "")
            if text != before:
                head = _in_common(before, text)
                tail = _in_common(before[head:][::-1], text[head:][::-1])
                asked[field] = [head, text[head : len(text) - tail], tail] if head + tail else text
                self._last[speaker, field] = text
        return asked


def _in_common(first: str, second: str) -> int:
    same, step = 0, (most := min(len(first), len(second)))
    while step:  # By halves, as comparing slices is many times faster than a loop.
        if same + step <= most and first[same : same + step] == second[same : same + step]:
            same += step
        else:
            step //= 2
    return same
