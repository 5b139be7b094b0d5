from __future__ import annotations

import dataclasses
import datetime
import enum
import functools
import json
import uuid
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    TypedDict,
    TypeVar,
)

import annotated_types
import attrs
import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import call_once

from thena_core import (
    ConfigError,
    Context,
    ConversionError,
    Tool,
    convert,
    from_json,
    to_json,
    tool,
)

T = TypeVar("T")
UserId = NewType("UserId", int)


class Colour(enum.Enum):
    RED = "red"


class Size(enum.StrEnum):
    BIG = "big"


class Level(enum.IntEnum):
    LOW = 1


@attrs.frozen
class Point:
    """A place."""

    x: int
    y: int = attrs.field(default=0, validator=attrs.validators.ge(0))


@dataclasses.dataclass
class Tree:
    value: int
    children: list[Tree] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Box(Generic[T]):
    items: list[T]


class Filter(TypedDict):
    field: str
    limit: NotRequired[int]


class Pair(NamedTuple):
    name: str
    count: int


class Address(pydantic.BaseModel):
    since: datetime.date


class Person(pydantic.BaseModel, strict=True):
    address: Address
    friends: list[Person] = []


@dataclasses.dataclass
class Sum:
    op: Literal["+"]
    left: Sum | Product | int


@dataclasses.dataclass
class Product:
    op: Literal["*"]
    left: Sum | Product | int


def taking(annotation):
    received = []

    def function(value):
        received.append(value)

    function.__annotations__ = {"value": annotation}
    return tool(function), received


DAY = datetime.date(2030, 1, 2)
ACCEPTED = [
    (int, 5, 5),
    (float, 2, 2.0),
    (str | None, None, None),
    (int | str, "5", "5"),
    (Literal["a", "b"], "b", "b"),
    (Literal[1, "x"], 1, 1),
    (Colour, "red", Colour.RED),
    (Size, "big", Size.BIG),
    (Level, 1, Level.LOW),
    (UserId, 4, 4),
    (list[int], [1], [1]),
    (list, [1, "a"], [1, "a"]),
    (Sequence[str], ["a"], ["a"]),
    (set[int], [1], {1}),
    (frozenset[str], ["a"], frozenset("a")),
    (tuple[int, ...], [1, 2], (1, 2)),
    (tuple[int, str], [1, "a"], (1, "a")),
    (Pair, ["a", 1], Pair("a", 1)),
    (dict[str, float], {"a": 1.5}, {"a": 1.5}),
    (dict[int, Colour], {"1": "red"}, {1: Colour.RED}),
    (dict[datetime.date, int], {"2030-01-02": 1}, {DAY: 1}),
    (dict, {"a": [1]}, {"a": [1]}),
    (Any, [{"a": None}], [{"a": None}]),
    (datetime.date, "2030-01-02", DAY),
    (datetime.datetime, "2030-01-02T03:04:00", datetime.datetime(2030, 1, 2, 3, 4)),
    (datetime.time, "03:04:00", datetime.time(3, 4)),
    (datetime.timedelta, 90, datetime.timedelta(seconds=90)),
    (Decimal, "0.10", Decimal("0.10")),
    (uuid.UUID, str(uuid.UUID(int=1)), uuid.UUID(int=1)),
    (bytes, "aGk=", b"hi"),
    (Path, "a/b", Path("a/b")),
    (Annotated[int, "A count."], 1, 1),
    (Point, {"x": 1}, Point(1)),
    (Point | None, {"x": 1}, Point(1)),
    (list[Point] | Point, [{"x": 1}], [Point(1)]),
    (Tree, {"value": 1, "children": [{"value": 2}]}, Tree(1, [Tree(2)])),
    (Box[Point], {"items": [{"x": 1}]}, Box([Point(1)])),
    (Filter, {"field": "a"}, {"field": "a"}),
    (Sum | Product, {"op": "*", "left": {"op": "+", "left": 1}}, Product("*", Sum("+", 1))),
    (Person, {"address": {"since": "2030-01-02"}}, Person(address=Address(since=DAY))),
    (list[Address], [{"since": "2030-01-02"}], [Address(since=DAY)]),
]


@pytest.mark.parametrize(("annotation", "written", "expected"), ACCEPTED, ids=lambda v: str(v)[:40])
async def test_what_the_schema_allows_arrives_typed_and_survives_json(
    annotation, written, expected
):
    function, received = taking(annotation)
    jsonschema.validate({"value": written}, function.schema)
    assert not (await call_once(function, value=written)).is_error
    assert received == [expected]
    assert type(received[0]) is type(expected)
    assert from_json(to_json(expected), annotation) == expected


@pytest.mark.parametrize(
    ("annotation", "written", "expected"),
    [
        (int, "5", 5),
        (int, 5.0, 5),
        (float, "2.5", 2.5),
        (bool, "false", False),
        (str, 5, "5"),
        (Level, "1", Level.LOW),
        (int | None, "5", 5),
    ],
)
def test_takes_what_loses_nothing(annotation, written, expected):
    value = convert(written, annotation)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("annotation", "written", "complaint"),
    [
        (int, 2.9, "value: expected an integer"),
        (int, True, "got true"),
        (int, 1e22, "an integer"),
        (int, "1_000", "an integer"),
        (float, "nan", "finite"),
        (float, 2**53 + 1, "finite number"),
        (bool, "no", "true or false"),
        (bool, 1, "true or false"),
        (str, None, "got null"),
        (str, 1.10, "expected text"),
        (list[str], "ab", "expected a list"),
        (set[str], {"a": 1}, "expected a list"),
        (tuple[str, str], "ab", "expected a list"),
        (tuple[int, int], [1, 2, 3], "value"),
        (dict[str, int], [["a", 1]], "expected an object"),
        (list[int], [1, "x"], r"value\[1\]: expected an integer"),
        (Literal[1], True, "one of 1"),
        (Size, "small", 'one of "big"'),
        (datetime.date, "02/01/2030", "such as 2030-01-31"),
        (Path, 5, "a path"),
        (Point, {}, "value.x: missing"),
        (Point, {"x": 1, "yy": 1}, "value.yy: unknown. Did you mean 'y'"),
        (Point, {"x": 1, "y": -1}, "'y' must be >= 0"),
        (Point | None, {"x": "a"}, "value.x: expected an integer"),
        (Filter, {"limit": 1}, "value.field: missing"),
        (Tree, {"value": 1, "children": [{"value": []}]}, r"children\[0\].value: expected"),
        (Sum | Product, {"op": "-", "left": 1}, "none of the allowed forms"),
        (Person, {"address": {"since": "x"}}, "value.address.since"),
    ],
)
async def test_refuses_what_would_lose_something_and_names_the_field(
    annotation, written, complaint
):
    with pytest.raises(ConversionError, match=complaint):
        convert(written, annotation)
    function, received = taking(annotation)
    assert (await call_once(function, value=written)).is_error
    assert not received


@pytest.mark.parametrize("op", ["*", "?"])
def test_a_deep_union_that_is_wrong_is_refused_without_trying_every_path(op):
    value = "wrong"
    for _ in range(50):
        value = {"op": op, "left": value}
    with pytest.raises(ConversionError):
        convert(value, Sum | Product)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["x", "value", "1"]), inner)
    ),
    max_leaves=4,
)


@given(st.sampled_from([case[0] for case in ACCEPTED]), JSON)
def test_whatever_is_accepted_fits_the_schema_once_written_out(annotation, data):
    try:
        value = convert(data, annotation)
    except ConversionError:
        return
    jsonschema.validate({"value": json.loads(to_json(value))}, taking(annotation)[0].schema)


@dataclasses.dataclass
class Page:
    size: Annotated[int, pydantic.Field(ge=1)]


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Annotated[int, pydantic.Field(gt=0, le=5)], 5, 6),
        (Annotated[int | None, annotated_types.Interval(ge=1)], None, 0),
        (Annotated[str, pydantic.Field(pattern="^[a-z]+$")], "ab", "../a"),
        (Annotated[list[int], annotated_types.MaxLen(1)], [1], [1, 2]),
        (list[Annotated[int, annotated_types.MultipleOf(2)]], [2], [3]),
        (Page, {"size": 1}, {"size": 0}),
    ],
)
async def test_bounds_in_an_annotation_are_in_the_schema_and_are_held(annotation, good, bad):
    function, _ = taking(annotation)
    for value, fits in ((good, True), (bad, False)):
        assert jsonschema.Draft202012Validator(function.schema).is_valid({"value": value}) == fits
        assert ("must" in (await call_once(function, value=value)).text) != fits


def google(path: str, limit: int = 3):
    """Read a file.

    Args:
        path (str): Where it
            is.
        limit: How much.

    Returns:
        Text.
    """


def numpy(path: str, limit: int = 3):
    """Read a file.

    Parameters
    ----------
    path : str
        Where it is.
    limit : int, optional
        How much.
    """


def sphinx(path: str, limit: int = 3):
    """Read a file.

    :param str path: Where it
        is.
    :param limit: How much.
    """


def annotated(
    path: Annotated[str, "Where it is."],
    ctx: Context[dict],
    limit: Annotated[int, pydantic.Field(description="How much.")] = 3,
):
    """Read a file."""


@pytest.mark.parametrize("function", [google, numpy, sphinx, annotated])
def test_descriptions_come_from_the_docstring_or_the_annotation(function):
    assert tool(function).description == "Read a file."
    assert tool(function).schema == {
        "type": "object",
        "properties": {
            "path": {"type": "string", "description": "Where it is."},
            "limit": {"type": "integer", "description": "How much.", "default": 3},
        },
        "required": ["path"],
        "additionalProperties": False,
    }


class Shop:
    def __init__(self, name):
        self.name = name

    def plain(self, count: int) -> str:
        return f"{self.name} {count}"

    @tool(name="order")
    async def decorated(self, count: int, /, ctx: Context | None = None) -> str:
        return f"{self.name} {count} {ctx.node.kind}"

    async def __call__(self, count: int) -> str:
        """Count."""
        return f"{self.name} {count}"


async def test_methods_and_callable_objects_are_tools():
    assert (await call_once(Shop("a").plain, count=1)).text == "a 1"
    assert (await call_once(Shop("b").decorated, count=2)).text == "b 2 tool"
    assert (await call_once(tool(Shop("c")), count=3)).text == "c 3"
    assert tool(Shop("c")).description == "Count."


async def test_what_a_partial_binds_is_out_of_the_models_reach():
    def search(query: str, tenant: str) -> str:
        return f"{tenant}: {query}"

    bound = tool(functools.partial(search, tenant="acme"))
    assert list(bound.schema["properties"]) == ["query"]
    assert (await call_once(bound, query="q")).text == "acme: q"
    assert (await call_once(bound, query="q", tenant="other")).is_error


async def test_a_plain_wrapper_around_an_async_function_is_awaited():
    async def inner(count: int) -> int:
        return count + 1

    @functools.wraps(inner)
    def wrapper(*args, **kwargs):
        return inner(*args, **kwargs)

    assert (await call_once(wrapper, count=1)).text == "2"


async def test_context_may_be_imported_for_type_checkers_only():
    namespace = {}
    exec("def where(c: 'Context[int]') -> 'Unknown': return c.node.id", namespace)
    assert (await call_once(namespace["where"])).text == "agent/where"


def test_a_parameter_with_no_schema_is_named():
    class Local:
        pass

    def hidden(thing: Local): ...
    def odd(shop: list[Shop]): ...
    def many(*names: str): ...
    def misplaced(size: int = pydantic.Field(3)): ...

    for function, name in [(hidden, "thing"), (odd, "shop"), (many, "names"), (misplaced, "size")]:
        with pytest.raises(ConfigError, match=f"'{name}'"):
            tool(function)
    with pytest.raises(ConfigError, match="cannot be a tool's name"):
        tool(lambda: 1)


async def test_a_raw_schema_is_offered_as_it_is_and_its_outer_shape_is_checked():
    def delete(ctx: Context, count, admin=False):
        return [count, admin, ctx.node.name]

    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    raw = Tool("remove", "Remove.", schema, delete)
    assert raw.spec.schema == schema
    assert (await call_once(raw, count="2")).text == '[2, false, "remove"]'
    assert "count: missing" in (await call_once(raw)).text
    assert "admin: unknown" in (await call_once(raw, count=1, admin=True)).text
    anything = Tool("any", "", {"type": "object"}, lambda **arguments: arguments)
    assert (await call_once(anything, a=1)).text == '{"a": 1}'
