"""JSON Schema from type annotations."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, get_args, get_origin

from thena_core._convert import bounds, hints
from thena_core._convert.hints import Field
from thena_core._convert.scalars import JSON_SCALARS, scalar_of
from thena_core._errors import ConfigError

Schema = dict[str, Any]


class SchemaWriter:
    """Writes one schema. Types are written in place; only recursive ones go into `$defs`."""

    def __init__(self) -> None:
        self._open: list[Any] = []
        self._recursive: list[Any] = []
        self._definitions: dict[str, Schema] = {}

    def finish(self, schema: Schema) -> Schema:
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def fields(self, fields: Iterable[Field], descriptions: Mapping[str, str]) -> Schema:
        properties, required = {}, []
        for field in fields:
            try:
                if type(field.default).__name__ == "FieldInfo":
                    raise ConfigError("put its Field(...) in Annotated, not in place of a default.")
                schema = self.annotation(field.annotation)
            except (ConfigError, NameError) as error:
                raise ConfigError(f"{field.name!r}: {error}") from None
            if field.name in descriptions:
                schema = schema | {"description": descriptions[field.name]}
            default = field.default.value if isinstance(field.default, enum.Enum) else field.default
            if field.required:
                required.append(field.name)
            elif default is not None and type(default) in JSON_SCALARS:
                schema = schema | {"default": default}
            properties[field.name] = schema
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    def annotation(self, annotation: Any) -> Schema:
        arguments = get_args(annotation)
        if annotation is Any or annotation is object:
            return {}
        if get_origin(annotation) is Annotated:
            schema = self.annotation(arguments[0]) | _description(arguments[1:])
            return schema | bounds.keywords(bounds.bounds_of(arguments[1:]), schema)
        if hasattr(annotation, "__supertype__"):
            return self.annotation(annotation.__supertype__)
        if scalar := scalar_of(type(None) if annotation is None else annotation):
            return dict(scalar.schema)
        if choices := hints.choices_of(annotation):
            values = [value for value, _ in choices]
            kinds = {type(value) for value in values}
            return (self.annotation(kinds.pop()) if len(kinds) == 1 else {}) | {"enum": values}
        if hints.is_union(annotation):
            return {"anyOf": [self.annotation(member) for member in arguments]}
        if collection := hints.collection_of(annotation):
            return {"type": "array", "items": self.annotation(collection[1])}
        if positions := hints.positions_of(annotation):
            return self._tuple([self.annotation(position) for position in positions])
        if hints.is_mapping(annotation):
            values_schema = self.annotation(arguments[1]) if arguments else {}
            return {"type": "object", "additionalProperties": values_schema or True}
        if hints.is_pydantic(annotation):
            return self._pydantic(annotation)
        if hints.is_record(annotation) or hints.is_alias(annotation):
            return self._named(annotation)
        raise ConfigError(
            f"a model cannot write a {inspect.formatannotation(annotation)}. Use scalars, "
            "containers, enums, attrs classes, dataclasses, TypedDicts or pydantic models."
        )

    def _tuple(self, positions: list[Schema]) -> Schema:
        # `items` is redundant, but OpenAI and Gemini refuse an array without it.
        distinct = [each for at, each in enumerate(positions) if each not in positions[:at]]
        return {
            "type": "array",
            "prefixItems": positions,
            "items": distinct[0] if len(distinct) == 1 else {"anyOf": distinct},
            "minItems": len(positions),
            "maxItems": len(positions),
        }

    def _pydantic(self, model: Any) -> Schema:
        # The prefix keeps two models' definitions of one name apart.
        prefix = f"M{len(self._definitions)}_"
        try:
            schema: Schema = model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        except Exception as error:
            raise ConfigError(f"pydantic has no schema for {model.__name__}: {error}") from error
        for name, definition in schema.pop("$defs", {}).items():
            self._definitions[prefix + name] = definition
        return schema

    def _named(self, annotation: Any) -> Schema:
        cls = hints.class_of(annotation)
        if annotation in self._open and annotation not in self._recursive:
            self._recursive.append(annotation)
        if annotation not in self._recursive:
            self._open.append(annotation)
            if hints.is_alias(annotation):
                schema = self.annotation(cls.__value__)
            else:
                schema = self.fields(hints.fields_of(annotation), {}) | _docstring(cls)
            self._open.pop()
            if annotation not in self._recursive:
                return schema
            self._definitions[self._name(annotation)] = schema
        return {"$ref": f"#/$defs/{self._name(annotation)}"}

    def _name(self, annotation: Any) -> str:
        return f"{hints.class_of(annotation).__name__}{self._recursive.index(annotation)}"


def _description(metadata: Iterable[Any]) -> Schema:
    """From `Annotated[int, "text"]`, or from anything in that place with a `description`."""
    for each in metadata:
        text = each if isinstance(each, str) else getattr(each, "description", None)
        if isinstance(text, str):
            return {"description": text}
    return {}


def _docstring(cls: type) -> Schema:
    # A dataclass with no docstring is given its signature as one.
    written = cls.__doc__ and not cls.__doc__.startswith(f"{cls.__name__}(")
    return {"description": inspect.cleandoc(cls.__doc__ or "")} if written else {}
