"""Replay, fork and export, and the files of format version 1."""

import codecs
import collections
import contextlib
import copy
import dataclasses
import json
import random
import sqlite3
import uuid
from pathlib import Path

import attrs
import pytest
from kit import agent, run

from thena_core import ConfigError, Context, Sampling, Thena, ThenaError, Workflow, tool
from thena_core.testing import tool_call
from thena_journal import Journal, MismatchError, Replay, export

FIXTURES = Path(__file__).with_name("fixtures")
RECORDING = FIXTURES / "recording-v1.json"
CLOSED = (
    "Case(orders=[{'id': 7, 'placed': datetime.date(2026, 3, 1), 'refunded': True}], "
    "refunded=Decimal('30'), lookups=1)"
)


@pytest.fixture
def recorded(journal):
    """A journal of format version 1, with the runs `done` and `paused`."""
    with contextlib.closing(sqlite3.connect(journal.database)) as connection:
        connection.executescript((FIXTURES / "journal-v1.sql").read_text())
    return journal


@pytest.fixture(params=["journal", "file"])
def replay(request, recorded):
    return Replay(recorded, "done") if request.param == "journal" else Replay(RECORDING)


async def test_a_journal_of_version_1_opens_whole(recorded, shop):
    done, paused = recorded.runs()
    assert (done.id, done.status, done.source) == ("done", "done", "shop.py:app")
    [question] = paused.pending
    assert (question.arguments, question.info) == ({"amount": 30}, "Refund 30?")
    again = await run(shop.flow, None, journal=recorded, run_id="done")
    assert (repr(again.output), again.usage.cost_usd, shop.ran) == (CLOSED, 1.5, [])
    answers = {question.id: True}
    resumed = await run(shop.flow, None, journal=recorded, run_id="paused", answers=answers)
    assert shop.ran == ["refund", "model"]
    assert (resumed.output, resumed.state) == (again.output, again.state)


async def test_a_replay_gives_the_result_and_runs_no_model_and_no_tool(replay, recorded, shop):
    result = await run(shop.flow, None, plugins=[replay], journal=recorded)
    assert (repr(result.output), result.usage.cost_usd, shop.ran) == (CLOSED, 1.5, [])
    assert (len(result.state.history), len(recorded.runs())) == (9, 2)


async def test_the_replay_of_an_unfinished_run_stops_where_the_record_does(recorded, shop):
    result = await run(shop.flow, None, plugins=[Replay(recorded, "paused")])
    assert (result.reason, shop.ran) == ("the record ends at shop/cashier/refund", [])


def with_cashier(shop, *steps, **changes):
    first, cashier, last = shop.flow.steps
    steps = steps or (attrs.evolve(cashier, **changes), last)
    return Workflow("shop", first, *steps, shared=shop.Case)


def close(ctx):
    return "Closed."


CHANGES = [
    (
        lambda shop: with_cashier(shop, instructions="You pay refunds.\nBe kind.\n"),
        "shop/cashier/chat differs in its system message.\n--- recorded\n+++ today\n"
        " You pay refunds.\n-Be brief.\n-Never promise anything.\n+Be kind.",
    ),
    (
        lambda shop: with_cashier(shop, tools=[tool(shop.refund, description="Pay.")]),
        'shop/cashier/chat differs in its tools.\n--- recorded\n+++ today\n   "name": "refund",\n'
        '-  "description": "Pay money back.",\n+  "description": "Pay.",',
    ),
    (
        lambda shop: with_cashier(shop, sampling=Sampling(seed=1)),
        "shop/cashier/chat differs in its sampling.",
    ),
    (
        lambda shop: with_cashier(shop, name="clerk"),
        "shop/clerk differs: the record has the agent 'shop/cashier' in its place.",
    ),
    (
        lambda shop: with_cashier(shop, shop.cashier),
        "shop/close differs: the record has 'shop/close', which the code no longer runs.",
    ),
    (
        lambda shop: with_cashier(shop, shop.cashier, shop.close, shop.judge),
        "shop/judge differs: the record has no such agent.",
    ),
    (lambda shop: with_cashier(shop, shop.cashier, close), "shop/close differs in its output."),
]


@pytest.mark.parametrize(("change", "said"), CHANGES)
async def test_the_first_difference_is_shown(replay, shop, change, said):
    with pytest.raises(MismatchError) as caught:
        await run(change(shop), None, plugins=[replay])
    assert str(caught.value).startswith(said)
    assert (caught.value.node, shop.ran) == (said.split()[0], [])


async def test_a_word_that_changed_late_in_a_long_paragraph_is_shown(journal):
    def helper(word):
        return agent("ok", instructions=f"{'Be brief and exact. ' * 200}Be {word}. Thanks.")

    await run(helper("kind"), journal=journal, run_id="r")
    with pytest.raises(MismatchError, match="\n-Be kind.\n\\+Be firm.\n"):
        await run(helper("firm"), plugins=[Replay(journal, "r")])


async def test_a_fork_goes_on_live_with_an_edited_prompt_and_asks_anew(recorded, shop):
    before = recorded.entries("done")
    fork = recorded.fork("done", "shop/cashier/chat")
    paused = await run(with_cashier(shop, instructions="New."), None, journal=recorded, run_id=fork)
    assert (paused.pending[0].tool, shop.ran) == ("refund", ["model"])
    assert recorded.entries("done") == before
    for arguments, said in [(["nowhere"], "has no node"), (["shop", "paused"], "already")]:
        with pytest.raises(ConfigError, match=said):
            recorded.fork("done", *arguments)


async def test_a_fork_at_any_node_ends_as_the_run_did(recorded, shop):
    answers = {recorded.run("paused").pending[0].id: True}
    async with Thena(shop.flow, journal=recorded) as app:
        for node in [each["start"] for each in recorded.entries("done") if "start" in each]:
            result = await app.run(run_id=recorded.fork("done", node))
            if result.pending:
                result = await app.run(run_id=result.run_id, answers=answers)
            assert repr(result.output) == CLOSED, node


async def test_an_export_is_the_same_each_time(recorded, shop, tmp_path):
    export(shop.app, "done", tmp_path / "new/done.json", journal=recorded)
    assert (tmp_path / "new/done.json").read_bytes() == RECORDING.read_bytes()


@dataclasses.dataclass
class Login:
    user: str
    password: str
    token: uuid.UUID


SECRETS = ["hunter2", "blue whale", "sk-ant-api03-" + "aB3x" * 12, "424242", "5ec2e7"]


async def test_an_export_is_masked_and_still_replays(journal, tmp_path):
    hunter, whale, key, pin, hexadecimal = SECRETS
    login = Login("ann", hunter, uuid.UUID(hexadecimal * 5 + "9f"))

    def log_in(password: str, secret: int, ctx: Context):
        ctx.pause()
        ctx.shared["credentials"], ctx.shared["login"] = copy.copy(login), login
        ctx.shared["passwords"].append(password)
        ctx.shared["headers"] = collections.OrderedDict(api_key=hunter)
        ctx.shared["raw"] = f"a {whale}".encode()
        ctx.shared[whale] = [{"name": "password", "value": hunter}]
        return f"Your key is {key}."

    async def confirm(ctx):
        return {"password": ctx.pause(), "login": login, "user": ctx.shared["login"].user}

    call = tool_call("log_in", password=hunter, secret=int(pin))
    helper = agent(call, f"It is {key}.", instructions=f"Never say {whale}.", tools=[log_in])
    flow = Workflow("flow", helper, confirm, shared=lambda: {"passwords": []})
    async with Thena(flow, journal=journal, redact={"values": [whale, hunter]}) as app:
        result = await app.run(f"I am the {whale}.", run_id="r")
        while result.pending:
            result = await app.run(run_id="r", answers={result.pending[0].id: hunter})
        export(app, "r", tmp_path / "own.json")
        replayed = await app.run(plugins=[Replay(tmp_path / "own.json")])
    assert replayed.output == {"password": "[REDACTED]", "login": login, "user": "ann"}
    text = (tmp_path / "own.json").read_text()
    assert [each for each in [*SECRETS, "YSBibHVlIHdoYWxl", "?1-"] if each in text] == []
    export(Thena(flow, journal=journal, redact=False), "r", tmp_path / "by_name.json")
    stored = json.loads((tmp_path / "by_name.json").read_text())["entries"]
    assert hunter not in json.dumps([each for each in stored if "answers" not in each])


async def test_a_file_as_an_editor_saves_it_replays(shop, tmp_path):
    saved = codecs.BOM_UTF8 + RECORDING.read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "saved.json").write_bytes(saved)
    assert repr((await run(shop.flow, None, plugins=[Replay("saved.json")])).output) == CLOSED


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "Cannot read"),
        ("", "is not a recording"),
        (RECORDING.read_text()[:5000], "is not a recording .*line"),
        ('{"version": 1, "entries": []}', "has no beginning"),
        ('{"version": 1, "entries": [{"end": "a", "output": 1, "at": 1}]}', "it lacks 'a'"),
        ('{"version": 2}', "format version 2.*Upgrade"),
    ],
    ids=lambda each: str(each)[:20],
)
async def test_a_broken_file_is_a_clear_error(shop, text, said):
    if text is not None:
        Path("broken.json").write_text(text)
    with pytest.raises(ConfigError, match=said):
        await run(shop.flow, None, plugins=[Replay("broken.json")])


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


async def test_no_edit_by_hand_runs_a_model_or_a_tool_or_gets_an_obscure_error(shop):
    rng, whole, refused = random.Random(1), json.loads(RECORDING.read_text()), 0
    async with Thena(shop.flow, plugins=[Replay("edited.json")]) as app:
        for _ in range(80):
            edited = copy.deepcopy(whole)
            holder, key = rng.choice(list(places_in(edited)))
            holder[key] = rng.choice([None, "x", 1, [], {}, True])
            if rng.random() < 0.3:
                del holder[key]
            Path("edited.json").write_text(json.dumps(edited))
            try:
                await app.run()
            except ThenaError:
                refused += 1
    assert (shop.ran, refused > 20) == ([], True)


async def test_a_tool_that_was_a_sub_agent_in_the_record_does_not_run(journal):
    ran, call = [], tool_call("expert", prompt="?")
    expert = agent("42", name="expert").as_tool("Asks.")
    await run(agent(call, "ok", tools=[expert]), journal=journal, run_id="r")
    plain = attrs.evolve(expert, step=None, function=lambda prompt: ran.append(prompt))
    with pytest.raises(MismatchError, match="kind of tool"):
        await run(agent(tools=[plain]), plugins=[Replay(Journal(journal.database), "r")])
    assert ran == []
