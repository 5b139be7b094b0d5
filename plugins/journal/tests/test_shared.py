"""Changes to `ctx.shared` are made again on resuming, whatever they were."""

import asyncio
import collections
import copy
import dataclasses
import decimal
import os
import random
import threading
import time

import pydantic
import pytest
from kit import agent, run

from thena_core import ConfigError, Context, Workflow, parallel
from thena_core.testing import tool_call

SCALARS = [0, 1, True, False, 1.0, 0.0, -0.0, 0.1, float("nan"), float("inf"), None, "", "a", "ab"]
SCALARS += [(1,), (1, 2), (True, 2), decimal.Decimal("1.0"), decimal.Decimal("1.00")]
KEYS = ["a", "b", "c", "$", 1, (1, 2)]


@dataclasses.dataclass(eq=False)
class Record:
    a: object = None
    b: object = dataclasses.field(default_factory=list)


class Slotted:
    __slots__ = ("a", "b", "c")

    def __init__(self):
        self.a = self.b = [1]


class Model(pydantic.BaseModel, validate_assignment=True):
    a: object = None
    b: object = {}


def inside(value):
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | collections.deque | tuple):
        return list(enumerate(value))
    if isinstance(value, Record | Slotted | Model):
        return [(name, getattr(value, name)) for name in "abc" if hasattr(value, name)]
    return None


def shape(value, seen):
    """Exact types and orders, and which containers are the same object."""
    if isinstance(value, set):
        entries = sorted(map(repr, value))
    elif (entries := inside(value)) is None:
        return repr(value)
    if not isinstance(value, tuple):
        if id(value) in seen:
            return list(seen).index(id(value))
        seen[id(value)] = value
    if not isinstance(value, set):
        entries = [(repr(key), shape(each, seen)) for key, each in entries]
    return type(value).__name__, entries


def containers(root):
    seen = {}
    shape(root, seen)
    return list(seen.values())


def a_value(rng, known, depth=0):
    kind = rng.random()
    if kind < 0.45 or depth > 1:
        return rng.choice(SCALARS)
    if kind < 0.6:
        return rng.choice(known)
    items = [a_value(rng, known, depth + 1) for _ in range(rng.choice([0, 1, 2, 12]))]
    entries = dict(zip(KEYS, items, strict=False))
    made = [items, items, entries, collections.OrderedDict(entries), Record(b=items), (1, items)]
    return rng.choice([*made, collections.deque(items, maxlen=4), {1, "a"}])


def with_more(rng, old, value):
    if type(old) is list:
        return [*old, value]
    if type(old) is dict:
        return {**old, rng.choice(KEYS): value}
    more = {str: "x", tuple: (3,), int: 1, float: 0.1}
    return old + more[type(old)] if type(old) in more else value


def change(rng, root, known):
    target, value, verb = rng.choice(containers(root)), a_value(rng, known), rng.randrange(8)
    grown = with_more if any(each is target for each in known) else lambda rng, old, new: new
    if isinstance(target, set):
        target ^= {rng.choice([1, True, "a", 2.5])}
    elif isinstance(target, dict):
        key = rng.choice(KEYS)
        moved = target.pop(key, None) if verb < 3 else grown(rng, target.get(key), value)
        if verb:
            target[rng.choice([key, *KEYS]) if verb == 1 else key] = moved
    elif not isinstance(target, list | collections.deque):
        name = rng.choice("abc" if isinstance(target, Slotted) else "ab")
        if verb == 0 and isinstance(target, Slotted) and hasattr(target, name):
            delattr(target, name)
        else:
            setattr(target, name, grown(rng, getattr(target, name, None), value))
    elif verb < 3 or not target:
        target.append(value)
    elif verb == 3:
        del target[rng.choice([0, rng.randrange(len(target))])]
    elif verb == 4:
        rng.shuffle(target)
    else:
        at = rng.randrange(len(target))
        target[at] = grown(rng, target[at], value)


@pytest.mark.parametrize("shared", [dict, list, Record, Slotted, Model])
@pytest.mark.parametrize("seed", range(int(os.environ.get("JOURNAL_SEEDS", "2"))))
async def test_random_changes_come_back_exactly(seed, shared, journal):
    shapes = []

    def changing(number):
        def step(ctx):
            rng = random.Random(f"{seed} {number}")
            known = containers(ctx.shared)
            for _ in range(rng.choice([1, 1, 2, 6])):
                # Only what was there can be put in a second place: a new cycle is refused.
                change(rng, ctx.shared, known)

        return step

    async def look(ctx):
        shapes.append(shape(ctx.shared, {}))
        ctx.pause()

    parts = [Workflow("part", *[changing(20 * n + k) for k in range(20)]) for n in range(3)]
    flow = Workflow("flow", *[each for part in parts for each in (part, look)], shared=shared)
    answers = {f"flow/look{n}?1": 1 for n in ("", "#2", "#3")}
    await run(flow, answers=answers)
    expected, shapes = shapes, []
    await run(flow, journal=journal, run_id="r")
    for question in answers:
        await run(flow, journal=journal, run_id="r", answers={question: 1})
    assert shapes == [each for each in expected for _ in range(2)]


async def resumed(journal, *steps, shared=dict):
    """The shared object at the end, when every pause is answered in a new app."""
    seen = []
    flow = Workflow("flow", *steps, lambda ctx: seen.append(ctx.shared), shared=shared)
    result = await run(flow, journal=journal)
    assert result.status == "paused"
    while result.pending:
        answers = {each.id: True for each in result.pending}
        result = await run(flow, journal=journal, run_id=result.run_id, answers=answers)
    return seen[0]


async def confirm(ctx):
    ctx.pause()


async def test_a_change_deep_in_a_large_object_is_found(journal):
    def edit(change):
        return lambda ctx: change(ctx.shared) and None

    edits = [
        lambda rows: rows[40].b[0].update(n=True),
        lambda rows: rows[41].b[0].update(m=rows[41].b[0].pop("n")),
        lambda rows: setattr(rows[42], "a", 0.0),
        lambda rows: rows[44].b.insert(0, rows[43].b.pop()),
    ]
    expected = (rows := lambda: [Record(0, [{"n": 1}]) for _ in range(99)])()
    for each in edits:
        each(expected)
    found = await resumed(journal, *map(edit, edits), confirm, shared=rows)
    assert shape(found, {}) == shape(expected, {})


async def test_locks_and_clients_that_it_makes_for_itself_are_left_alone(journal):
    class Client:
        def __init__(self):
            self.lock, self.sent = threading.Lock(), []

    class Counts:
        def __init__(self):
            self.owner, self.seen = None, 0

    class Shared:
        def __init__(self):
            self.lock, self.client, self.counts = asyncio.Lock(), Client(), Counts()
            self.counts.owner = self.counts

    async def use(ctx):
        async with ctx.shared.lock:
            ctx.shared.client.sent.append(threading.Lock())
            ctx.shared.counts.seen += 1

    shared = await resumed(journal, use, confirm, shared=Shared)
    assert (shared.counts.seen, shared.client.sent) == (1, [])


async def test_a_container_with_attributes_of_its_own_is_refused(journal):
    class Notes(dict):
        count = 0

    def count(ctx):
        ctx.shared.count += 1

    with pytest.raises(ConfigError, match="Notes.*attributes"):
        await run(Workflow("flow", count, shared=Notes), journal=journal)


def taking_turns(first, *then):
    """`first` changes the object and pauses, and the steps of the other branch finish."""

    async def unfinished(ctx):
        first(ctx.shared)
        ctx.pause()

    steps = [lambda ctx, each=each: each(ctx.shared) and None for each in then]
    return parallel(unfinished, Workflow("finished", *steps))


async def test_an_item_is_found_when_an_unfinished_branch_had_moved_it(journal):
    branches = taking_turns(
        lambda rows: rows.append({"by": "a"}),
        lambda rows: rows.append({"by": "b"}),
        lambda rows: rows[-1].update(checked=True),
    )
    assert await resumed(journal, branches, shared=list) == [
        {"by": "b", "checked": True},
        {"by": "a"},
    ]


async def test_branches_that_take_from_one_queue_each_get_their_own_item(journal):
    def take(shared):
        shared["done"].append(shared["todo"].pop(0))

    def queue():
        return {"todo": ["a", "b", "c"], "done": []}

    shared = await resumed(journal, taking_turns(take, take), shared=queue)
    assert shared == {"todo": ["c"], "done": ["b", "a"]}


async def test_a_slow_step_prepares_the_object_before_its_childs_changes_are_restored(journal):
    other_went_on = asyncio.Event()

    async def slow(ctx):
        if ctx.answers:
            await other_went_on.wait()
        ctx.shared["found"] = []
        await ctx.run(lambda ctx: ctx.shared["found"].append("kept"))
        ctx.pause()

    async def other(ctx):
        ctx.pause()
        other_went_on.set()

    assert await resumed(journal, parallel(slow, other)) == {"found": ["kept"]}


async def test_a_step_keeps_hold_of_an_item_that_its_child_moved(journal):
    async def parent(ctx):
        job = ctx.shared["todo"][0]
        await ctx.run(lambda ctx: ctx.shared["done"].append(ctx.shared["todo"].pop()))
        job["approved"] = ctx.pause()

    shared = await resumed(journal, parent, shared=lambda: {"todo": [{}], "done": []})
    assert shared == {"todo": [], "done": [{"approved": True}]}


async def test_tools_on_many_threads_lose_and_repeat_nothing(journal):
    def fill(name: str, ctx: Context):
        for number in range(300):
            ctx.shared["rows"].append(row := {"name": name, "seen": []})
            time.sleep(0)
            row["seen"].append(number)
            ctx.shared[f"{name} {number % 7}"] = number

    calls = [tool_call("fill", name=name) for name in "abcdef"]
    before = []

    async def look(ctx):
        before.append(copy.deepcopy(ctx.shared))
        ctx.pause()

    steps = agent(calls, "ok", tools=[fill]), look
    assert await resumed(journal, *steps, shared=lambda: {"rows": []}) == before[0]
