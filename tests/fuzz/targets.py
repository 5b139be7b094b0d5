"""Our parsers, each with what must hold for any input. The tests and the fuzzer share these."""

import asyncio
import contextlib
import dataclasses
import datetime
import json
import re
from typing import Literal

from thena_anthropic._schema import output_schema
from thena_core import Agent, ConfigError, Message, Reply, Thena, Tool, ToolCall
from thena_http._framing import JsonLines, ServerEvents
from thena_ollama._schema import flattened
from thena_redact import redact_secrets

KEY = "sk-proj-" + "a1B2c3D4e5F6g7H8i9J0" * 3

# What the inputs are made of, and the fuzzer's dictionary.
PIECES = {
    "sse": [
        "data:",
        "data: ",
        "event:",
        "event: error",
        ":",
        "\n",
        "\r",
        "\r\n",
        "\ufeff",
        "{}",
        "é",
    ],
    "ndjson": ["\n", "\r", "\r\n", "\ufeff", " ", "{}", '{"a": "é"}'],
    "reply": [
        *["<think>", "</think>", "<tool_call>", "</tool_call>", "```json\n", "```", "`", "<", "\n"],
        *['{"name": "take", "arguments": ', '{"name": "other", "arguments": ', '{"n": 1}', "}"],
        *["[", "]", ",", " ", '"', "word"],
    ],
    "arguments": [
        *[
            '{"n": ',
            '{"tree": ',
            ', "when": ',
            ', "kind": ',
            '{"below": [',
            "]",
            "}",
            "null",
            "1.5",
        ],
        *['"5"', "5", "1e999", "NaN", "true", '"2030-01-01"', '"a"', '"\\ud800"', "[", ","],
    ],
    "schema": [
        *[
            '{"type": "object", ',
            '"properties": {"a": ',
            '"$defs": {"d": ',
            '{"$ref": "#/$defs/d"}',
        ],
        *['{"$ref": "#"}', '{"type": "string"}', '"required": ', '["a"]', '{"anyOf": [', "]", "}"],
        *['{"type": ["array", "null"], "items": ', '{"enum": ', ", ", "true", "null", "5"],
    ],
    "redactor": [
        *["password", "api_key", "Authorization", "Bearer ", "-----BEGIN PRIVATE KEY-----", "://"],
        *[
            "=",
            ": ",
            '"',
            "'",
            "\\",
            "\\n",
            "\n",
            "{",
            "}",
            "@",
            ":",
            " ",
            "hunter2",
            "é",
            "\ud800",
        ],
    ],
}


def in_pieces(whole, size):
    return [whole[at : at + size] for at in range(0, len(whole), size)]


def put(text, size, *frames):
    """Alone, or in a frame: random pieces seldom make a whole JSON object."""
    return ("%s", *frames)[size % (len(frames) + 1)] % text


def framed(framing, text, size):
    pieces = in_pieces(text.encode(errors="replace"), size)
    return [document for piece in pieces for document in framing.feed(piece)] + framing.end()


def lines_of(text):
    return re.split(rb"\r\n|\r|\n", text.removeprefix("\ufeff").encode(errors="replace"))


def sse(text, size):
    """However it is cut, it gives the events that the standard says, with their data."""
    expected, data, name = [], [], b""
    for line in [*lines_of(text), b""]:
        field, colon, value = line.partition(b":")
        if field == b"data" and colon:
            data.append(value)
        elif field == b"event" and colon:
            name = value.strip()
        elif not line:
            expected += [(name, joined)] if (joined := b"\n".join(data).strip()) else []
            data, name = [], b""
    for event, (name, data) in zip(framed(ServerEvents(), text, size), expected, strict=True):
        assert json.loads(event)["error"] if name == b"error" else event == data


def ndjson(text, size):
    assert framed(JsonLines(), text, size) == [line for line in lines_of(text) if line.strip()]


@dataclasses.dataclass
class Tree:
    below: list["Tree"]


class Model:
    """Gives the reply in `data`, and then says that it is done."""

    name = model = "model"

    def __init__(self, ctx):
        self._replies = [ctx.data, ([], Message(role="assistant", content="done"))]

    async def chat(self, request):
        deltas, message = self._replies.pop(0)
        for delta in deltas:
            request.on_text(delta)
        return Reply(message=message)


async def take(
    n: int, tree: Tree | None = None, when: datetime.date | None = None, kind: Literal["a", 5] = 5
):
    typed = (
        type(n) is int and isinstance(tree, Tree | None) and isinstance(when, datetime.date | None)
    )
    return "typed" if typed and type(kind) in (str, int) and kind in ("a", 5) else "WRONG"


APP = Thena(Agent("a", provider=lambda ctx: Model(ctx), tools=[take]), redact=False)


async def listen(deltas, message):
    running, heard = APP.start("go", data=(deltas, message)), {}
    async for event in running.events():
        if event.phase in ("text", "reset"):
            before = heard.get(event.node_id, "")
            heard[event.node_id] = before + event.content if event.phase == "text" else ""
    return heard.get("a/chat", ""), (await running).state.history[1:]


def reply(text, size):
    """Reasoning and rescue: a listener is left with the message's text, and only a call runs."""
    message = Message(role="assistant", content=text)
    heard, history = asyncio.run(listen(in_pieces(message.text, size), message))
    if history[0].role == "assistant":
        assert heard.strip() == history[0].text.strip()
        assert not history[0].text.lstrip().startswith("<think>") or history[0].tool_calls
    assert {call.name for call in history[0].tool_calls} <= {"take"}
    assert (
        "arguments" in text
        or "parameters" in text
        or "<tool_call>" in text
        or not history[0].tool_calls
    )


def arguments(text, size):
    """A tool gets its own types, or the model is told what was wrong."""
    fields = (f'{{"n": 5, "{name}": %s}}' for name in ("tree", "when", "kind"))
    call = ToolCall.parse(id="c", name="take", arguments=put(text, size, '{"n": %s}', *fields))
    _, history = asyncio.run(listen([], Message(role="assistant", tool_calls=[call])))
    said = history[1].text
    assert said == "typed" or said.startswith(("Invalid arguments", "The arguments are")), said


def schema(text, size):
    """A raw schema is translated, or refused with a `ConfigError`."""
    with contextlib.suppress(json.JSONDecodeError, RecursionError):
        written = json.loads(put(text, size, '{"type": "object", "properties": {"a": %s}}'))
        with contextlib.suppress(ConfigError):
            Tool("raw", "", written, take)
            json.dumps([flattened("raw", written), output_schema(written)])


def redactor(text, size):
    """A vendor's key is masked whatever stands around it, and JSON stays JSON."""
    at = size % (len(text) + 1)
    assert KEY[8:] not in redact_secrets(f"{text[:at]} {KEY} {text[at:]}")
    json.loads(redact_secrets(json.dumps({"note": text, text: [text]})))


TARGETS = {name: globals()[name] for name in PIECES}
