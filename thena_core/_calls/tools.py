"""Functions that a model may call."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args, overload

import attrs

from thena_core._convert import hints, signature
from thena_core._convert.hints import Field
from thena_core._convert.schema import SchemaWriter
from thena_core._convert.values import FieldReader
from thena_core._errors import ConfigError
from thena_core._runtime.position import Position
from thena_core._types.provider import ToolSpec

if TYPE_CHECKING:
    from thena_core._steps.step import Step

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_JSON_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}
_OPEN_ENDED = {"patternProperties", "allOf", "anyOf", "oneOf", "$ref"}


@attrs.frozen(eq=False)
class Tool:
    """A tool with a raw JSON Schema. `function` gets the model's arguments by keyword.

    A `repeatable` tool may be run again when a crash has hidden its outcome. `step` is the step
    behind `step.as_tool()`.
    """

    name: str
    description: str
    schema: dict[str, Any]
    function: Callable[..., Any]
    timeout: float | None = attrs.field(default=None, kw_only=True)
    repeatable: bool = attrs.field(default=False, kw_only=True)
    step: Step[Any] | None = attrs.field(default=None, kw_only=True, repr=False)
    _binding: _Binding = attrs.field(default=None, kw_only=True, repr=False)
    spec: ToolSpec = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ConfigError(
                f"{self.name!r} cannot be a tool's name: servers take 1 to 64 letters, digits, "
                "'_' and '-'. Rename it, or use tool(function, name=...)."
            )
        if self.timeout is not None and not self.timeout > 0:
            raise ConfigError(f"The timeout of the tool {self.name!r} must be above 0 seconds.")
        _check_schema(self.name, self.schema)
        # `attrs.evolve` hands over the binding, which holds only for the same function.
        if self._binding is None or self._binding.function != self.function:
            object.__setattr__(self, "_binding", _Binding(self.function, self.schema))
        spec = ToolSpec(name=self.name, description=self.description, schema=self.schema)
        object.__setattr__(self, "spec", spec)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The function itself, for its own tests."""
        return self.function(*args, **kwargs)


class _Binding:
    """How the model's arguments and the context reach a function."""

    def __init__(
        self, function: Callable[..., Any], schema: Mapping[str, Any] | None = None
    ) -> None:
        source = signature.underlying(function)
        if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
            raise ConfigError(
                f"The tool {source.__name__} is a generator. Return its result whole."
            )
        self.function = function
        self.is_async = signature.is_async(function)
        self.fields: list[Field] = []
        self.contexts: list[str] = []
        self._by_position: dict[str, Any] = {}
        for parameter in signature.open_parameters(function):
            self._add(parameter, described=schema is not None)
        self.reader = FieldReader(self.fields) if schema is None else _reader_for(schema)

    def _add(self, parameter: inspect.Parameter, *, described: bool) -> None:
        try:
            annotation = signature.resolve(self.function, parameter, Context=_NamedContext)
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError("a model needs every parameter named")
        except Exception as error:
            if not described:
                raise ConfigError(
                    f"The parameter {parameter.name!r} of the tool "
                    f"{signature.name_of(self.function)} has no schema: {error}. Annotate it "
                    "with a type that its module has at run time, or use Tool(...) with a schema."
                ) from None
            return
        if parameter.kind is parameter.POSITIONAL_ONLY:
            self._by_position[parameter.name] = parameter.default
        if _is_context(annotation) or (parameter.name == "ctx" and annotation is Any):
            self.contexts.append(parameter.name)
        else:
            required = parameter.default is parameter.empty
            self.fields.append(Field(parameter.name, annotation, required, parameter.default))

    def bind(self, values: dict[str, Any], ctx: Position) -> Callable[[], Any]:
        for name in self.contexts:
            values[name] = ctx
        if not self._by_position:
            return partial(self.function, **values)
        positional = [values.pop(name, default) for name, default in self._by_position.items()]
        return partial(self.function, *positional, **values)


class _NamedContext(Position):
    """What the name `Context` means in a module that imports it for type checkers only."""

    def __class_getitem__(cls, _: object) -> type[Self]:
        return cls


def _is_context(annotation: Any) -> bool:
    annotation = hints.without_metadata(annotation)
    if hints.is_union(annotation):
        return any(map(_is_context, get_args(annotation)))
    cls = hints.class_of(annotation)
    return isinstance(cls, type) and issubclass(cls, Position)


def _check_schema(name: str, schema: object) -> None:
    if not (
        isinstance(schema, Mapping)
        and schema.get("type", "object") == "object"
        and isinstance(schema.get("properties", {}), Mapping)
        and isinstance(required := schema.get("required", ()), list | tuple)
        and all(isinstance(each, str) for each in required)
    ):
        raise ConfigError(
            f'The schema of the tool {name!r} must be a dict with "type": "object", a dict of '
            '"properties", and a list of the names that are "required".'
        )


def _reader_for(schema: Mapping[str, Any]) -> FieldReader:
    """Of a raw schema, the names and the outer types are checked."""
    properties, required = schema.get("properties", {}), schema.get("required", ())
    fields = []
    for name in {**properties, **dict.fromkeys(required)}:
        kind = written.get("type") if isinstance(written := properties.get(name), dict) else None
        annotation = int | float if kind == "number" else _JSON_TYPES.get(str(kind), Any)
        fields.append(Field(name, annotation, name in required))
    # Unless the schema allows it, a model must not reach a parameter that it was not shown.
    open_ended = "properties" not in schema or not _OPEN_ENDED.isdisjoint(schema)
    return FieldReader(
        fields, allow_others=schema.get("additionalProperties", open_ended) is not False
    )


@overload
def tool(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    repeatable: bool | None = None,
) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    repeatable: bool | None = None,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    repeatable: bool | None = None,
) -> Any:
    """Make a tool of a function or a method, with another name, description or a time limit."""
    again = partial(
        tool, name=name, description=description, timeout=timeout, repeatable=repeatable
    )
    if function is None:
        return again
    if not callable(function):
        raise ConfigError(
            f"A tool is a function, a Tool or `step.as_tool(description)`, not {function!r}."
        )
    if isinstance(function, Tool):
        changes: dict[str, Any] = {k: v for k, v in again.keywords.items() if v is not None}
        return attrs.evolve(function, **changes)
    if (
        inspect.isfunction(function)
        and next(iter(inspect.signature(function).parameters), "") == "self"
    ):
        return _MethodTool(function, again)
    binding = _Binding(function)
    written, described = signature.documentation(function, [each.name for each in binding.fields])
    name = signature.name_of(function) if name is None else name
    writer = SchemaWriter()
    try:
        schema = writer.finish(writer.fields(binding.fields, described))
    except ConfigError as error:
        raise ConfigError(f"The tool {name} has no schema for its parameter {error}") from None
    text = written if description is None else description
    return Tool(
        name, text, schema, function, timeout=timeout, repeatable=bool(repeatable), binding=binding
    )


@attrs.frozen
class _MethodTool:
    """`@tool` on a method: it becomes a tool once it has its instance."""

    method: Any
    make: Callable[..., Any]

    def __get__(self, instance: object, owner: type) -> Any:
        return self.method if instance is None else self.make(self.method.__get__(instance, owner))


def as_tool(function: Callable[..., Any]) -> Tool:
    made = function if isinstance(function, Tool) else tool(function)
    if not isinstance(made, Tool):
        raise ConfigError(f"{function.__qualname__} needs its 'self'. Take it from an instance.")
    return made


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for each in tools:
        if each.name in named:
            raise ConfigError(
                f"Two tools are named {each.name!r}. Rename one with tool(function, name=...)."
            )
        named[each.name] = each
    return named
