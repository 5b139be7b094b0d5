"""How a model writes a tool call, and the grammars that hold JSON to its schema."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

import attrs

from thena_core import ToolSpec

# Fixed spacing, or a small model pads with blank lines for ever. `lenient` passes over keywords
# that the grammar lacks, such as `uniqueItems`: the kernel validates the value afterwards.
_JSON_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,
}


@attrs.frozen(kw_only=True)
class CallSyntax:
    """A call is a JSON object, either between tags or as the whole reply."""

    name_key: str
    arguments_key: str
    before: str = ""
    after: str = ""

    @property
    def opening(self) -> str:
        """The object up to the tool's name."""
        return f'{{"{self.name_key}": "'

    def written(self, name: str, arguments: dict[str, Any]) -> str:
        call = {self.name_key: name, self.arguments_key: arguments}
        return self.before + json.dumps(call, ensure_ascii=False) + self.after

    def grammar(self, tools: Sequence[ToolSpec]) -> str:
        """What may follow `opening`."""
        choices = (
            json.dumps(f'{tool.name}", "{self.arguments_key}": ') + _json_rule(tool.schema)
            for tool in tools
        )
        return f'start: ({" | ".join(choices)}) "}}"'

    def find(self, text: str, tools: Sequence[ToolSpec]) -> int | None:
        """Where a call begins in `text`. One that the model only thinks about does not count."""
        start = 0
        if text.lstrip().startswith("<think>"):
            thought, closed, _ = text.partition("</think>")
            if not closed:
                return None
            start = len(thought + closed)
        if self.before:
            at = text.find(self.before.strip(), start)
            return at if at >= 0 else None
        pattern = rf'\s*(```\w*\s*)?\{{\s*"{self.name_key}"\s*:'
        if self.name_key == "name":  # An answer in JSON may well begin with a name.
            pattern += rf'\s*"({"|".join(re.escape(tool.name) for tool in tools)})"'
        return start if re.match(pattern, text[start:]) else None

    def read(self, text: str) -> tuple[str, Any]:
        """The name and arguments in what followed `opening`. Cut arguments are given as text."""
        try:
            call = json.loads(self.opening + text)
        except ValueError:
            name, _, rest = text.partition('"')
            return name, rest.partition(":")[2]
        return call[self.name_key], call[self.arguments_key]


def value_grammar(schema: dict[str, Any]) -> str:
    return f"start:{_json_rule(schema)}"


def _json_rule(schema: dict[str, Any]) -> str:
    return f" %json {json.dumps({**schema, 'x-guidance': _JSON_STYLE})}"


def is_whole_json(text: str) -> bool:
    if not text.endswith(("}", "]", '"')):
        return False
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
