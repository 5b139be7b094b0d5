"""Typed answers."""

from __future__ import annotations

from typing import Any

from thena_core._calls.reply_text import unfenced
from thena_core._convert.schema import SchemaWriter
from thena_core._convert.values import convert, parse_model_json, to_json
from thena_core._errors import ConfigError, ConversionError, ToolError


class TypedOutput:
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        writer = SchemaWriter()
        try:
            schema = writer.annotation(annotation)
        except (ConfigError, NameError) as error:
            raise ConfigError(f"The output type has no schema. {error}") from None
        if "$ref" in schema:
            schema = writer.finish({})["$defs"][schema["$ref"].rpartition("/")[2]]
        # Servers want an object at the top.
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            schema = {
                "type": "object",
                "properties": {"value": schema},
                "required": ["value"],
                "additionalProperties": False,
            }
        self.schema = writer.finish(schema)
        self.instruction = (
            f"Give your final answer as JSON alone, fitting this schema:\n{to_json(self.schema)}"
        )

    def read(self, text: str) -> Any:
        """The value, or a `ToolError` that tells the model what was wrong."""
        text = unfenced(text)
        try:
            try:
                value = parse_model_json(text)
            except ConversionError:
                if not self._wrapped or "enum" not in self.schema["properties"]["value"]:
                    raise
                value = text  # A choice, written without its quotes.
            if self._wrapped and isinstance(value, dict) and value.keys() == {"value"}:
                value = value["value"]
            return convert(value, self._annotation, "answer")
        except ConversionError as error:
            raise ToolError(
                f"That answer does not fit the schema: {error}. Answer again, with JSON alone."
            ) from None
