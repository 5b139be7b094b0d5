"""The part of JSON Schema that the service takes."""

from __future__ import annotations

from typing import Any

from thena_core import to_json

Json = dict[str, Any]

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_KEPT = ("type", "description", "required", "enum", "const")
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "uri", "uuid"}


class _Inexpressible(Exception):
    """Held to what is left of this schema, the model could not give every right answer."""


def input_schema(schema: Json) -> Json:
    """A tool's schema may have no combinator at its top, so the model reads those as text."""
    top = {"type": "object", "properties": {}} | schema
    if rules := {name: top.pop(name) for name in _COMBINATORS if name in top}:
        top["description"] = f"{top.get('description', '')} Must also fit {to_json(rules)}".lstrip()
    return top


def output_schema(schema: Json) -> Json | None:
    """A schema that allows all that `schema` does, or `None` if the service could take none."""
    definitions = schema.get("$defs", {})
    used: dict[str, Json | None] = {}

    def loosened(part: Any) -> Json:
        if not isinstance(part, dict) or "allOf" in part:
            raise _Inexpressible
        if "$ref" in part:
            name = part["$ref"].removeprefix("#/$defs/")
            if name not in used:
                used[name] = None
                used[name] = loosened(definitions.get(name))
            if used[name] is None:  # It is recursive.
                raise _Inexpressible
            return {"$ref": part["$ref"]}
        kept = {name: part[name] for name in _KEPT if name in part}
        kinds = part.get("type", ())  # One name, or a list.
        if choices := part.get("anyOf") or part.get("oneOf"):
            kept["anyOf"] = [loosened(choice) for choice in choices]
        elif values := [part["const"]] if "const" in part else part.get("enum"):
            if any(isinstance(value, dict | list) for value in values):
                raise _Inexpressible
        elif not kinds:
            raise _Inexpressible
        if "object" in kinds:
            if part.get("additionalProperties", "properties" not in part) is not False:
                raise _Inexpressible
            fields = part.get("properties", {})
            kept["properties"] = {name: loosened(field) for name, field in fields.items()}
            kept["additionalProperties"] = False
        if "array" in kinds:
            positions = part.get("prefixItems")
            kept["items"] = loosened(part.get("items", positions and {"anyOf": positions}))
        if part.get("format") in _FORMATS:
            kept["format"] = part["format"]
        return kept

    try:
        top = loosened(schema)
    except (_Inexpressible, AttributeError, TypeError):  # Or it is not a valid schema at all.
        return None
    return top | {"$defs": used} if used else top
