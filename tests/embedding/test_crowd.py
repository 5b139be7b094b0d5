"""Many clients of many tenants at once. With `-s`, it prints the service's CPU and memory."""

import asyncio
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from .model import USAGE
from .programs import EXAMPLES, Support, shown

pytestmark = pytest.mark.embedding

CLIENTS_EACH = 10


def tenants(count):
    return {f"t{number:02}": number + 1 for number in range(count)}


def owners(kind, seen):
    return set(re.findall(rf"{kind}-of-(t\d\d)", str(seen)))


async def stock(service, prices):
    """Gives each tenant a note, and an order under the same number."""
    with closing(sqlite3.connect(service.folder / "support.db", isolation_level=None)) as database:
        rows = [(name, f"item-of-{name}") for name in prices]
        database.executemany("INSERT INTO orders VALUES (?, '7', ?, 1, 'shipped')", rows)
    for name in prices:
        async with service.request("POST", name, "/notes", f"note-of-{name}") as response:
            assert response.status == 204


async def crowd(service, model, prices):
    """Each client sends a message with a tool turn. All tenants use the same conversation ids."""
    clients = [(name, number) for number in range(CLIENTS_EACH) for name in prices]
    model.wait_for(len(clients))
    streams = await asyncio.gather(
        *(service.say(name, f"text-of-{name} call look_up_order 7", n) for name, n in clients)
    )
    assert model.most_open == len(clients)
    assert all(events[-1][1]["answer"] == shown(events) for events in streams)
    return list(zip(clients, streams, strict=True))


async def crossings(service, model, prices, streams):
    """The kinds of thing that did not reach their own tenant, or reached another."""
    found, calls = set(), Counter()
    for call in model.calls:
        asked = [each["content"] for each in call.messages if each["role"] == "user"][-1]
        [tenant] = owners("text", asked.rpartition("\n")[2])
        calls[tenant] += 1
        seen = {"key": call.key, "model": call.model, "text": call.messages, "note": call.messages}
        found |= {kind for kind, where in seen.items() if owners(kind, where) != {tenant}}
    for (tenant, number), events in streams:
        if owners("item", shown(events)) != {tenant}:
            found.add("item")
        if owners("text", await service.transcript(tenant, number)) != {tenant}:
            found.add("text")
    for tenant, price in prices.items():
        owed = calls[tenant] * sum(USAGE.values()) * price / 1e6
        if await service.spent(tenant) != pytest.approx(owed):
            found.add("cost")
    assert {each.key for each in model.embedded} == {"operator"}
    return found


async def test_nothing_crosses_between_500_clients_of_50_tenants(tmp_path, model):
    import psutil

    prices, streams = tenants(50), []
    async with Support(tmp_path, model, prices) as service:
        await stock(service, prices)
        process = psutil.Process(service.process.pid)
        [engine] = process.children()
        print(f"\nidle: {process.memory_info().rss / 1e6:.0f} MB")
        for _ in range(2):  # The second message is answered from the stored conversation.
            before = [sum(each.cpu_times()[:2]) for each in (process, engine)]
            streams += await crowd(service, model, prices)
            for each, was in zip((process, engine), before, strict=True):
                cpu, memory = sum(each.cpu_times()[:2]) - was, each.memory_info().rss
                name = "service" if each is process else "engine"
                print(f"{name}: {cpu / 500 * 1000:.1f} ms a message, {memory / 1e6:.0f} MB")
        assert len(model.calls) == 2000 and len(model.calls[-1].messages) == 8
        assert await crossings(service, model, prices, streams) == set()
        await service.stop()


@pytest.mark.parametrize(
    ("file", "right", "wrong", "crossed"),
    [
        (
            "assistant.py",
            "return ctx.data.tenant.model.provider()",
            "return globals().setdefault('first', ctx.data.tenant.model.provider())",
            {"key", "model", "cost"},
        ),
        ("assistant.py", "scope=tenant_name", "scope=lambda ctx: 't00'", {"note"}),
        ("assistant.py", "spend(tenant_name(ctx)", "spend('t00'", {"cost"}),
        (
            "database.py",
            "WHERE tenant = ? AND id = ?",
            "WHERE ? != '' AND id = ?",
            {"text", "item"},
        ),
    ],
)
async def test_a_broken_service_is_caught(tmp_path, model, file, right, wrong, crossed):
    source = shutil.copytree(EXAMPLES / "support", tmp_path / "broken")
    (source / file).write_text((source / file).read_text().replace(right, wrong))
    prices = tenants(3)
    async with Support(tmp_path, model, prices, source=source) as service:
        await stock(service, prices)
        streams = await crowd(service, model, prices)
        assert await crossings(service, model, prices, streams) == crossed
