"""Where the prompt cache is written and read: at most four marks in a request."""

from __future__ import annotations

import orjson

from thena_anthropic._schema import Json

# The end of the last request, the model's turn, its results, and what the user said after those.
LOOSE_MESSAGES = 4


def add_cache_marks(body: Json, mark: Json) -> None:
    """After the tools, the system prompt, the last request's messages, and this one's.

    The service looks only 20 blocks back from a mark for an earlier one, and a turn with many
    calls is longer than that. So the end of the last request is marked again.
    """
    if "tools" in body:
        opened = orjson.dumps(body["tools"]).removesuffix(b"}]")
        body["tools"] = orjson.Fragment(b'%b,"cache_control":%b}]' % (opened, orjson.dumps(mark)))
    if "system" in body:
        body["system"] = _marked(body["system"], mark)
    messages, marks, ends_a_request = body["messages"], 0, True
    for at in range(len(messages) - 1, -1, -1):
        message = messages[at]
        if marks == 2 or not isinstance(message, dict):
            return
        if ends_a_request and message["role"] == "user":
            messages[at] = {"role": "user", "content": _marked(message["content"], mark)}
            marks += 1
        ends_a_request = message["role"] == "assistant"


def _marked(blocks: list[Json], mark: Json) -> list[Json]:
    return [*blocks[:-1], {**blocks[-1], "cache_control": mark}]
