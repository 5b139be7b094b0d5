"""What is recorded comes back equal and of its type, and what cannot be is refused."""

import asyncio
import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import subprocess
import sys
import threading
import types
import typing
import uuid
import zoneinfo

import attrs
import pydantic
import pytest
from kit import agent, run
from standin import closed_port

from thena_core import Agent, ConfigError, Image, Message, ProviderError, State, Thena, Workflow
from thena_core.testing import ScriptedProvider, tool_call
from thena_journal import Journal, JournalError, MismatchError

T = typing.TypeVar("T")


class Colour(enum.Enum):
    RED = ("red", 1)


class Right(enum.IntFlag):
    READ, WRITE = 1, 2


class Point(typing.NamedTuple):
    x: int
    y: float = 0.0


@dataclasses.dataclass(frozen=True, slots=True)
class Room:
    chat: str = "general"


@attrs.define
class Order:
    _lines: list
    total: decimal.Decimal = attrs.field(default=0, converter=decimal.Decimal)


class Page(pydantic.BaseModel, typing.Generic[T], extra="allow"):
    items: list[T]
    next: str | None = None
    _seen: int = 0


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __repr__(self):
        return f"Plain({vars(self)})"


BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")
VALUES = [
    [None, True, 1, 1.0, -0.0, float("inf"), 10**40, "", "é\0\ud800", {"$": "data"}],
    ((), (1, [2]), {1}, frozenset(["a"]), {1: "a", (2, 3): None, None: b"\xff"}, 1 + 2j),
    collections.deque([1], maxlen=3),
    collections.Counter(a=2),
    collections.OrderedDict(b=1, a=2),
    [collections.defaultdict(each, a=1) for each in (list, collections.Counter, None)],
    datetime.datetime(2026, 10, 25, 2, 30, tzinfo=BERLIN, fold=1),
    [datetime.datetime(2026, 1, 2), datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)],
    [datetime.date(2026, 1, 2), datetime.time(3, 4, 5, 6), datetime.timedelta(-1, 2, 3)],
    [decimal.Decimal("1.10"), uuid.UUID(int=7), pathlib.Path("a/b")],
    [Colour.RED, Right.READ | Right.WRITE, Point(1)],
    {Room(): Order([Room("a")], "2.50")},
    Page[Point](items=[Point(1, 2.0)], more="kept"),
    Plain(a=types.SimpleNamespace(b=[1])),
    State([Message(role="user", content=("See", Image(b"\x89PNG\r\n\x1a\n")))], ["task"]),
]


async def restored(value, journal):
    async def give(ctx):
        return value

    await run(give, journal=journal, run_id="r")
    value = "The step ran again."
    return (await run(give, journal=journal, run_id="r")).output


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
async def test_a_value_comes_back_as_it_was(value, journal):
    back = await restored(value, journal)
    assert (back, repr(back)) == (value, repr(value))


async def test_values_come_back_from_each_database(database):
    back, nan = await restored([VALUES, float("nan")], database)
    assert (back, repr(nan)) == (VALUES, "nan")


async def test_a_pydantic_model_keeps_what_was_set_and_what_is_private(journal):
    page = Page[int](items=[])
    page._seen = 3
    back = await restored(page, journal)
    assert (back.model_dump(exclude_unset=True), back._seen) == ({"items": []}, 3)


SCRIPT = """
import dataclasses, typing
from thena_core import Thena, Workflow

@dataclasses.dataclass
class Draft:
    text: str
    {more}

class Pair(typing.NamedTuple):
    a: int
    {more}

def write(ctx):
    print("written")
    return Draft("hi"), Pair(1)

async def send(ctx):
    ctx.pause()
    return ctx.output

app = Thena(Workflow("flow", write, send), journal=True)
if __name__ == "__main__":
    app.run_sync(run_id="r")
"""


def test_a_scripts_classes_are_found_once_it_is_imported_and_may_gain_fields(tmp_path):
    def python(more, *arguments):
        (tmp_path / "script.py").write_text(SCRIPT.format(more=more))
        command = [sys.executable, "-B", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    assert python("", "script.py") == "written\n"
    resume = (
        "from script import *; print(app.run_sync(run_id='r', answers={'flow/send?1': 1}).output)"
    )
    assert python("n: int = 5", "-c", resume) == "(Draft(text='hi', n=5), Pair(a=1, n=5))\n"


async def test_a_class_with_a_new_field_and_no_default_is_a_mismatch(journal, monkeypatch):
    await run(lambda ctx: Room(), journal=journal, run_id="r")
    later = dataclasses.make_dataclass("Room", ["chat", "floor"])
    monkeypatch.setattr(sys.modules[__name__], "Room", later)
    with pytest.raises(MismatchError, match="Room.floor is new, and has no default"):
        await run(lambda ctx: Room(), journal=journal, run_id="r")


class Text(str):
    pass


@dataclasses.dataclass
class Tagged(list):
    tag: str = ""


def a_cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (threading.Lock(), "lock"),
        (Plain(lock=asyncio.Lock()), "Lock"),
        (print, "builtin_function"),
        (Room, "type"),
        (iter([]), "list_iterator"),
        (Text("a"), "Text"),
        (Tagged(), "Tagged"),
        (collections.defaultdict(lambda: 1), "defaultdict"),
        (pydantic.SecretStr("a"), "SecretStr"),
        (ScriptedProvider(), "ScriptedProvider"),
        (a_cycle(), "contains itself"),
    ],
    ids=lambda each: each if type(each) is str else "",
)
async def test_what_cannot_be_recorded_is_refused_by_name(value, said, journal):
    def keep(ctx):
        ctx.shared["kept"] = [value]

    ran = []
    with pytest.raises(ConfigError, match=f"output of 'flow/.*{said}"):
        await run(Workflow("flow", lambda ctx: [value], ran.append), journal=journal)
    with pytest.raises(ConfigError, match=rf"ctx\.shared\.kept: .*{said}"):
        await run(Workflow("flow", keep, ran.append, shared=dict), journal=journal)
    assert ran == []


def invalid():
    try:
        Page[int](items="no")
    except pydantic.ValidationError as error:
        return error


class Refused(Exception):
    def __init__(self, code):
        self.code = code

    def __str__(self):
        return f"Refused with {self.code}"


@pytest.mark.parametrize(
    ("error", "runs"),
    [
        (KeyError("name"), 1),
        (FileNotFoundError(2, "No such file"), 1),
        (ProviderError("down", status=503, retryable=True), 1),
        (ExceptionGroup("both", [ValueError("a"), TimeoutError()]), 1),
        (Refused(5), 1),
        (Refused("text"), 2),
        (invalid(), 2),
    ],
    ids=lambda each: type(each).__name__,
)
async def test_a_caught_failure_is_caught_again(error, runs, journal):
    calls, seen = [], []

    def fails(ctx):
        calls.append(1)
        raise error

    async def careful(ctx):
        try:
            await ctx.run(fails)
        except type(error) as caught:
            numbers = [getattr(caught, name, None) for name in ("status", "errno", "code")]
            seen.append([str(caught), numbers])
        ctx.pause()

    for _ in range(2):
        assert (await run(careful, journal=journal, run_id="r")).status == "paused"
    assert (len(calls), seen[1]) == (runs, seen[0])


async def test_data_and_keys_are_in_no_file(tmp_path):
    class Keyed(ScriptedProvider):
        api_key = "key-of-the-provider"

    @dataclasses.dataclass
    class Shared:
        client: object = dataclasses.field(default_factory=lambda: Plain(key="key-of-the-client"))
        user: object = None

    def keep(ctx):
        ctx.shared.user = ctx.data
        return {"whose": ctx.data}

    def fails(ctx):
        error = ProviderError("Refused: password=hunter2hunter2")
        error.request = {"Authorization": "key-of-the-request"}
        raise error

    async def last(ctx):
        await ctx.map(fails, ["a"], return_exceptions=True)
        ctx.pause(ctx.data)
        return ctx.shared.user

    helper = Agent("helper", provider=Keyed("ok"))
    flow = Workflow("flow", helper, keep, last, shared=Shared)
    async with Thena(flow, journal=tmp_path / "journal.db") as app:
        paused = await app.run("go", data=Plain(key="key-in-data"))
        data = Plain(key="today's")
        result = await app.run(run_id=paused.run_id, data=data, answers={"flow/last?1": True})
        stored = b"".join(each.read_bytes() for each in tmp_path.rglob("*.db*") if each.is_file())
    assert result.output is data
    assert b"flow/keep" in stored
    assert [each for each in (b"key-of", b"key-in", b"hunter2") if each in stored] == []


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:hunter2@{server}/shop",
        "postgresql://ann@{server}/shop?password=hunter2",
        "postgresql://ann:a@hunter2@{server}/shop",
        "postgresql://ann:hunter2@{server}x/shop",
        "postgresql://ann:hunter2@{server}/shop?nonsense=1",
        "mysql://ann:hunter2@{server}/shop",
        "host=127.0.0.1 password=hunter2",
    ],
)
async def test_a_password_is_in_no_repr_or_error(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = []
    with pytest.raises((ConfigError, JournalError)) as caught:
        journal = Journal(address.format(server=closed_port().rpartition("/")[2]))
        shown += [repr(journal), str(journal)]
        await run(agent(tool_call("a")), journal=journal)
    assert "hunter2" not in f"{shown} {caught.value!r} {caught.value.__cause__!r}"
    assert list(tmp_path.iterdir()) == []
