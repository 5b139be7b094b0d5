"""What Chat Completions and Responses write and read alike."""

from __future__ import annotations

import base64
from typing import Any

from thena_core import Image, ToolSpec, Usage

Json = dict[str, Any]

# What OpenAI's strict mode refuses, rather than ignores.
_NOT_STRICT = {
    "allOf",
    "oneOf",
    "not",
    "if",
    "prefixItems",
    "patternProperties",
    "default",
    "uniqueItems",
    "contentEncoding",
}
_STRICT_FORMATS = {None, "date-time", "time", "date", "duration", "email", "hostname", "uuid"}


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"


def function_of(tool: ToolSpec) -> Json:
    parameters = {"type": "object", "properties": {}} | tool.schema
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def json_format(schema: Json) -> Json:
    return {"name": "answer", "schema": schema, "strict": _fits_strict_mode(schema)}


def _fits_strict_mode(schema: Any) -> bool:
    """Strict mode guarantees the shape, but takes only closed objects with no optional field."""
    if not isinstance(schema, dict) or not _NOT_STRICT.isdisjoint(schema):
        return False
    if "$ref" in schema:
        return len(schema) == 1
    if schema.keys().isdisjoint(("type", "anyOf")) or schema.get("format") not in _STRICT_FORMATS:
        return False
    properties = schema.get("properties", {})
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(properties)
    ):
        return False
    inner = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    return all(map(_fits_strict_mode, [*inner, schema["items"]] if "items" in schema else inner))


def usage_of(usage: Json, input_field: str, output_field: str) -> Usage:
    prompt, output = usage.get(input_field), usage.get(output_field)
    if prompt is not None and output is not None:
        # Gemini bills its thinking as output, but counts it only in the total.
        output = max(output, (usage.get("total_tokens") or 0) - prompt)
    cost, details = usage.get("cost"), usage.get(f"{input_field}_details") or {}
    return Usage(
        chat_calls=1,
        # No request has zero input, so a zero is a server that does not count.
        input_tokens=prompt or None,
        cached_tokens=details.get("cached_tokens"),
        cache_write_tokens=details.get("cache_write_tokens"),
        output_tokens=output if prompt != 0 else None,
        cost_usd=cost if type(cost) in (int, float) else None,
    )
