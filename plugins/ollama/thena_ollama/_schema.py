"""Ollama keeps only a few keywords of a tool's schema, and drops the rest without a word."""

from __future__ import annotations

from functools import reduce
from typing import Any

from thena_core import ConfigError, to_json

Json = dict[str, Any]

_MAX_PARTS = 20_000
_KEPT = {"type", "description", "enum", "required", "properties", "items", "anyOf"}
_NOT_WORTH_SAYING = {"title", "$defs", "definitions", "$schema", "$id", "discriminator"}


def flattened(tool: str, schema: Json) -> Json:
    """With references written in place, and the keywords that would be lost in descriptions."""
    try:
        return _Flattener(tool, schema).flat(schema)
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        raise ConfigError(f"The schema of the tool {tool} is not valid: {error}.") from None


class _Flattener:
    def __init__(self, tool: str, root: Json) -> None:
        self._tool, self._root, self._parts = tool, root, 0

    def flat(self, schema: Any, inside: tuple[str, ...] = ("#",)) -> Json:
        self._parts += 1
        if self._parts > _MAX_PARTS:
            raise ConfigError(
                f"The schema of the tool {self._tool} has over {_MAX_PARTS:,} parts once its "
                "references are written out, as Ollama needs. Give the tool a simpler schema."
            )
        if not isinstance(schema, dict):
            return {}
        schema = dict(schema)
        if reference := schema.pop("$ref", None):
            if reference in inside:
                return {"type": "object", "description": "Nested: the same form as around it."}
            return self.flat(self._target(reference) | schema, (*inside, reference))
        if len(schema.get("allOf", ())) == 1:
            return self.flat(schema.pop("allOf")[0] | schema, inside)
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if choices := schema.pop("anyOf", None) or schema.pop("oneOf", None):
            schema["anyOf"] = [self.flat(choice, inside) for choice in choices]
        if "properties" in schema:
            properties = schema["properties"].items()
            schema["properties"] = {name: self.flat(each, inside) for name, each in properties}
        for keyword in ("items", "additionalProperties"):
            if isinstance(schema.get(keyword), dict):
                schema[keyword] = self.flat(schema[keyword], inside)
        for keyword in ("prefixItems", "allOf"):
            if keyword in schema:
                schema[keyword] = [self.flat(each, inside) for each in schema[keyword]]
        return _with_the_rest_described(schema)

    def _target(self, reference: str) -> Json:
        steps = [step.replace("~1", "/").replace("~0", "~") for step in reference.split("/")[1:]]
        try:
            start: Any = self._root if reference.startswith("#") else None
            return dict(reduce(_step_into, steps, start))
        except (LookupError, TypeError, ValueError):
            raise ConfigError(
                f"The schema of the tool {self._tool} refers to {reference!r}, which is not in it."
            ) from None


def _step_into(part: Any, step: str) -> Any:
    return part[int(step) if isinstance(part, list) else step]


def _with_the_rest_described(schema: Json) -> Json:
    if isinstance(schema.get("additionalProperties"), bool):
        del schema["additionalProperties"]
    kept = {key: value for key, value in schema.items() if key in _KEPT}
    if rest := [
        f"{key}: {to_json(value)}"
        for key, value in schema.items()
        if key not in _KEPT and key not in _NOT_WORTH_SAYING
    ]:
        kept["description"] = f"{kept.get('description', '')} ({', '.join(rest)})".lstrip()
    return kept
