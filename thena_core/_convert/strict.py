"""The cattrs converter, made strict. Imported late: plain scalars never need it."""

from __future__ import annotations

import json
from collections import abc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import attrs
import cattrs
from cattrs import cols, gen
from typing_extensions import is_protocol, is_typeddict

from thena_core._convert import bounds, hints
from thena_core._convert.scalars import JSON_SCALARS, Reader, json_scalars_in, mismatch, scalar_of
from thena_core._errors import suggest

_LISTS = (list, tuple, set, frozenset)


def problems(error: BaseException, path: str) -> list[str]:
    """Each thing that was wrong, as `path.to[0].field: what`."""
    if isinstance(error, _ProblemsError):
        return [f"{path}{line}" for line in error.args]
    if isinstance(error, cattrs.IterableValidationError):
        noted, rest = error.group_exceptions()
        places = [(each, f"[{note.index!r}]") for each, note in noted] + [
            (each, "") for each in rest
        ]
        return [line for each, place in places for line in problems(each, path + place)]
    # attrs validators put the attribute and the value after the message.
    return [f"{path}: {error.args[0] if error.args else type(error).__name__}"]


class _ProblemsError(ValueError):
    """Several problems, each starting with its path below the value."""


def _only(kinds: Any, expected: str, hook: Reader) -> Reader:
    """cattrs takes anything it can iterate, so the outer shape is checked first."""

    def read(value: Any, annotation: Any) -> Any:
        if not isinstance(value, kinds):
            raise mismatch(expected, value)
        return hook(value, annotation)

    return read


def _collection(annotation: Any) -> Reader:
    build, item = hints.collection_of(annotation) or (list, Any)
    as_list: Any = list[item]  # type: ignore[valid-type]
    read = cols.list_structure_factory(as_list, converter)
    return _only(_LISTS, "a list", lambda value, _: build(read(value, as_list)))


def _tuple(annotation: Any) -> Reader:
    as_tuple: Any = tuple[hints.positions_of(annotation)]  # type: ignore[misc]
    read = converter.gen_structure_hetero_tuple(as_tuple)
    build = getattr(annotation, "_make", tuple)
    return _only((list, tuple), "a list", lambda value, _: build(read(value, as_tuple)))


def _mapping(annotation: Any) -> Reader:
    return _only(Mapping, "an object", converter.gen_structure_mapping(annotation))


def _record(annotation: Any) -> Reader:
    # With postponed annotations, cattrs's own readers miss `NotRequired` and `Annotated`.
    cls, fields = hints.class_of(annotation), hints.fields_of(annotation)
    names = {field.name for field in fields}

    def read(value: Any, _: Any) -> Any:
        if not isinstance(value, Mapping):
            if not is_typeddict(cls) and isinstance(value, cls):
                return value
            raise mismatch("an object", value)
        if not names.issuperset(value):
            unknown = next(key for key in value if key not in names)
            raise _ProblemsError(f".{unknown}: unknown. {suggest(unknown, names)}")
        typed, found = {}, []
        for name, field_type, required, _ in fields:
            try:
                if name in value:
                    typed[name] = converter.structure(value[name], field_type)
                elif required:
                    raise ValueError("missing")
            except Exception as error:
                found += problems(error, f".{name}")
        if found:
            raise _ProblemsError(*found)
        return cls(**typed)

    return read


def _bounded(annotation: Any) -> Reader:
    inner, *metadata = get_args(annotation)
    limits = bounds.bounds_of(metadata)
    return lambda value, _: bounds.check(limits, converter.structure(value, inner))


def _choice(annotation: Any) -> Reader:
    choices = hints.choices_of(annotation) or []
    listed = ", ".join(json.dumps(written, default=str) for written, _ in choices)

    def read(value: Any, _: Any) -> Any:
        for written, held in choices:
            if value is held or (type(value) is type(written) and value == written):
                return held
        for written, held in choices:
            scalar = JSON_SCALARS.get(type(written))
            if scalar and _accepts(scalar.read, value) and scalar.read(value, None) == written:
                return held
        raise ValueError(f"expected one of {listed}")

    return read


def _accepts(read: Reader, value: Any) -> bool:
    try:
        read(value, None)
    except ValueError:
        return False
    return True


def _union(annotation: Any) -> Reader:
    members = get_args(annotation)
    exact = json_scalars_in(members)
    others = [(member, _could_be(member)) for member in members if member is not type(None)]

    def read(value: Any, _: Any) -> Any:
        if type(value) in exact:
            return value
        errors = []
        likely = [member for member, could_be in others if could_be(value)]
        for member in likely or [member for member, _ in others]:
            try:
                return converter.structure(value, member)
            except Exception as error:
                errors.append(error)
            if not likely and len(others) > 1 and isinstance(value, Mapping):
                # Going deep into every wrong member would take exponential time.
                raise _ProblemsError(": fits none of the allowed forms", *problems(errors[0], ""))
        raise _ProblemsError(*(line for each in errors for line in problems(each, "")))

    return read


def _could_be(member: Any) -> Callable[[Any], bool]:
    """A shallow test, by keys and `Literal` tags, that tells a union's records apart."""
    member = hints.without_metadata(member)
    if not hints.is_record(member):
        return lambda value: not (isinstance(value, Mapping) and scalar_of(member))
    fields = hints.fields_of(member)
    required = {field.name for field in fields if field.required}
    names = {field.name for field in fields}
    tags = {
        field.name: _choice(tag)
        for field in fields
        if hints.choices_of(tag := hints.without_metadata(field.annotation))
    }
    return lambda value: (
        not isinstance(value, Mapping)
        or (
            required <= value.keys() <= names
            and all(_accepts(read, value[name]) for name, read in tags.items() if name in value)
        )
    )


def _read_pydantic(value: Any, model: Any) -> Any:
    try:
        # As JSON, so that a strict model still takes a date or an enum written as text.
        return value if isinstance(value, model) else model.model_validate_json(json.dumps(value))
    except ValueError as error:
        found = error.errors()  # type: ignore[attr-defined]
        raise _ProblemsError(
            *("".join(f".{part}" for part in each["loc"]) + f": {each['msg']}" for each in found)
        ) from None


def _as_it_is(annotation: Any) -> Reader:
    """Options may hold objects that JSON cannot: functions, loggers, TLS contexts."""
    cls = hints.class_of(annotation)
    if not isinstance(cls, type) or is_protocol(cls):
        return lambda value, _: value
    expected = f"a {cls.__name__}"
    return _only(cls, expected, lambda value, _: value)


def _write_without_live_fields(cls: Any) -> Callable[[Any], Any]:
    attrs.resolve_types(cls, localns={cls.__name__: cls})
    live: dict[str, Any] = {
        each.name: gen.override(omit=True) for each in attrs.fields(cls) if "live" in each.metadata
    }
    return gen.make_dict_unstructure_fn(cls, converter, **live)


def _scalar_writer(annotation: Any) -> Callable[[Any], Any]:
    scalar = scalar_of(annotation)
    return scalar.write if scalar and annotation not in JSON_SCALARS else lambda value: value


def _build() -> cattrs.Converter:
    built = cattrs.Converter(
        use_alias=True,
        structure_fallback_factory=_as_it_is,
        unstruct_collection_overrides={abc.Set: list, abc.Sequence: list},
    )
    # cattrs looks these classes up before any predicate.
    for cls in (str, bool, int, float, bytes, Path):
        built.register_structure_hook(cls, _read_scalar_or_choice)
    built.register_unstructure_hook(bytes, _scalar_writer(bytes))
    factories: list[tuple[Callable[[Any], Any], Callable[[Any], Reader]]] = [
        (scalar_of, lambda _: _read_scalar_or_choice),
        (hints.choices_of, _choice),
        (hints.collection_of, _collection),
        (hints.positions_of, _tuple),
        (hints.is_mapping, _mapping),
        (hints.is_record, _record),
        (hints.is_pydantic, lambda _: _read_pydantic),
        (hints.is_union, _union),
        (lambda annotation: get_origin(annotation) is Annotated, _bounded),
    ]
    for applies, factory in factories:
        built.register_structure_hook_factory(applies, factory)
    built.register_unstructure_hook_factory(lambda cls: bool(scalar_of(cls)), _scalar_writer)
    built.register_unstructure_hook_factory(
        lambda cls: isinstance(cls, type) and attrs.has(cls), _write_without_live_fields
    )
    built.register_unstructure_hook_func(
        hints.is_pydantic, lambda model: model.model_dump(mode="json", by_alias=True)
    )
    return built


def _read_scalar_or_choice(value: Any, cls: Any) -> Any:
    # Enums that mix in `str` or `int` arrive here as well.
    scalar = scalar_of(cls)
    read = scalar.read if scalar else _choice(cls)
    return read(value, cls)


# It only remembers the code that it made for each type, as `re` remembers patterns.
converter = _build()
