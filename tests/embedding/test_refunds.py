"""The support service's refunds, which wait for a tenant's staff."""

import asyncio
import signal
import sqlite3
from contextlib import closing

import pytest

from .programs import CALL, TENANTS, Support, histories, query, until

pytestmark = pytest.mark.embedding

NOTICE = "Our staff will decide on the refund of order 1001."
DONE = {"status": "done", "answer": "Heard: Refunded $49.90."}


def refunded(service):
    return query(service, "SELECT tenant, id FROM orders WHERE status = 'refunded'")


def results(service):
    return [each.text for each in histories(service)["c"] if each.role == "tool"]


async def ask_for(service, text="call refund 1001"):
    await service.say("acme", text)
    return (await service.refunds("acme"))[-1]


async def test_a_refund_waits_through_a_crash_and_is_made_and_charged_once(tmp_path, model):
    async with Support(tmp_path, model, TENANTS) as service:
        events = await service.say("acme", "call refund 1001")
        assert [data.get("status", name) for name, data in events] == [
            *("running", "paused", "refund", "paused")
        ]
        assert await service.transcript("acme") == ["call refund 1001", NOTICE]
    async with Support(tmp_path, model, TENANTS) as service:  # The first was killed.
        [refund] = await service.refunds("acme")
        assert refund == {"conversation": "c", **dict(events)["refund"]}
        assert refund["number"] == "1001" and refunded(service) == []

        twice = await asyncio.gather(*(service.decide("acme", refund) for _ in range(2)))
        assert DONE in twice and 404 in twice
        assert await service.decide("acme", refund, approve=False) == 404
        assert refunded(service) == [("acme", "1001")] and await service.refunds("acme") == []
        assert await service.transcript("acme") == ["call refund 1001", NOTICE, DONE["answer"]]
        assert len(model.calls) == 2 and await service.spent("acme") == pytest.approx(2 * CALL)
        await service.stop()


async def test_only_the_tenants_staff_see_and_decide(service):
    refund = await ask_for(service)
    await service.say("zenith", "call refund 1001")
    [theirs] = await service.refunds("zenith")
    assert theirs["id"] != refund["id"] and await service.decide("zenith", refund) == 404
    async with service.request("GET", "acme", "/refunds") as response:
        assert response.status == 401
    async with service.deciding("acme", refund) as response:
        assert response.status == 401
    for wrong in ("no", 1, None):
        assert await service.decide("acme", refund, approve=wrong) == 422
    assert await service.decide("acme", refund, approve=False, reason="\ud83d") == 422
    assert await service.refunds("acme") == [refund]

    ending = await service.decide("acme", refund, approve=False, reason="Too late.")
    assert "refused" in ending["answer"] and "Too late." in ending["answer"]
    assert refunded(service) == [] and await service.refunds("zenith") == [theirs]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_the_customer_writes_on_and_asks_again_meanwhile(service, model, order):
    refunds = [await ask_for(service)]
    await service.say("acme", "Any news?")
    refunds.append(await ask_for(service))
    answers = [(await service.decide("acme", refunds[at]))["answer"] for at in order]
    assert answers[0] == DONE["answer"] and "refunded before" in answers[1]

    asked = ["call refund 1001", NOTICE]
    assert await service.transcript("acme") == [
        *(*asked, "Any news?", "Heard: Any news?", *asked, *answers)
    ]
    await service.say("acme", "Thanks.")
    read = [each["content"] for each in model.calls[-1].messages if each["role"] == "tool"]
    assert [f"Heard: {read[at]}" for at in order] == answers
    assert await service.spent("acme") == pytest.approx(len(model.calls) * CALL)


async def test_two_refunds_of_one_reply_are_decided_one_by_one(service):
    await service.say("acme", "call refund 1001,7")
    first, second = await service.refunds("acme")
    assert (await service.decide("acme", first))["status"] == "paused"
    assert await service.refunds("acme") == [second] and refunded(service) == [("acme", "1001")]
    assert (await service.decide("acme", second, approve=False))["status"] == "done"
    assert results(service)[0] == "Refunded $49.90." and "refused" in results(service)[1]
    assert len(await service.transcript("acme")) == 4


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_decision_that_is_cut_short_can_be_sent_again(tmp_path, model, how):
    async with Support(tmp_path, model, TENANTS) as service:
        refund = await ask_for(service, "call refund 1001 and stall")
        deciding = asyncio.create_task(service.decide("acme", refund))
        await until(lambda: len(model.calls) == 2)
        service.process.send_signal(how)
        await asyncio.gather(deciding, service.process.wait(), return_exceptions=True)
    model.go_on.set()
    async with Support(tmp_path, model, TENANTS) as service:
        assert await service.refunds("acme") == [refund]
        assert (await service.decide("acme", refund, approve=False))["status"] == "failed"
        assert (await service.decide("acme", refund))["status"] == "done"
        assert results(service) == ["Refunded $49.90."]
        assert len(await service.transcript("acme")) == 3


async def test_a_shutdown_during_a_refund_leaves_a_trace_of_it(service):
    counting = "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 1e7) SELECT * FROM n"
    slow = f"BEGIN SELECT sum(i) FROM ({counting}); END"
    query(service, f"CREATE TRIGGER slow AFTER UPDATE ON orders {slow}")
    deciding = asyncio.create_task(service.decide("acme", await ask_for(service)))
    await until(lambda: is_being_written(service))
    await service.stop()
    assert (await deciding)["status"] == "cancelled" and refunded(service) == [("acme", "1001")]
    assert "outcome is unknown" in results(service)[0]


def is_being_written(service):
    with closing(sqlite3.connect(service.folder / "support.db", timeout=0)) as database:
        try:
            database.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
