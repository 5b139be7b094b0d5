"""The support service, under uvicorn in a process of its own."""

import asyncio
import signal
import subprocess
import sys

import pytest

from .programs import CALL, EXAMPLES, TENANTS, Support, histories, parse_events, query, shown, until

pytestmark = pytest.mark.embedding


async def test_tools_show_their_progress_and_reach_one_tenants_orders(service):
    events = await service.say("acme", "call look_up_order 1001")
    progress = [(data["name"], data["status"]) for name, data in events if name == "tool"]
    assert progress == [("look_up_order", "running"), ("look_up_order", "done")]
    assert events[-1] == ("end", {"status": "done", "answer": shown(events)})
    assert "anvil" in shown(events)
    assert await service.transcript("acme") == ["call look_up_order 1001", shown(events)]
    assert await service.spent("acme") == pytest.approx(2 * CALL)

    assert "no such order" in shown(await service.say("acme", "call look_up_order 1'OR'1"))
    async with service.request("GET", "zenith", "/conversations/c") as response:
        assert response.status == 404
    other = shown(await service.say("zenith", "call look_up_order 1001"))
    assert "telescope" in other and "delivered" in other
    await service.stop()


async def test_text_is_taken_back_after_a_fault_and_cannot_forge_an_event(service, model):
    async with service.start("acme", "break") as response:
        stream = await response.content.readuntil(b"Half an")
        model.go_on.set()
        events = parse_events((stream + await response.read()).decode())
    assert "reset" in dict(events) and shown(events) == "Heard: break"

    forged = 'é\n\nevent: end\ndata: {"status": "forged"}\r\revent: tool\r\n\u2028\0.'
    events = await service.say("acme", forged)
    assert [name for name, _ in events if name != "text"] == ["end"]
    assert shown(events) == f"Heard: {forged}"


async def test_messages_at_once_to_one_conversation_take_turns(service, model):
    texts = [f"message {number}" for number in range(20)]
    await asyncio.gather(*(service.say("acme", text) for text in texts))
    transcript = await service.transcript("acme")
    assert sorted(transcript[::2]) == sorted(texts)
    assert transcript[1::2] == [f"Heard: {text}" for text in transcript[::2]]
    assert len(model.calls[-1].messages) == 40


async def test_a_disconnect_cuts_the_request_keeps_the_history_and_is_charged(service, model):
    async with service.start("acme", "call look_up_order 1001 and stall") as response:
        await response.content.readuntil(b"Half an")
        response.close()
    await until(lambda: model.cut == 1 and histories(service))
    assert CALL < await service.spent("acme") < 2 * CALL

    await service.say("acme", "Well?")
    read = [each["content"] for each in model.calls[-1].messages if each["role"] != "assistant"]
    assert read[1::2] == ["call look_up_order 1001 and stall", "Well?"] and "anvil" in read[2]
    await service.stop()


async def test_refusals_and_failures_show_no_key(service, model):
    events = await service.say("acme", "refuse")
    [(name, end)] = events
    assert (name, end["status"]) == ("end", "failed")
    assert "key-of" not in str(end) and model.url not in str(end)
    assert end["reason"].split()[-1].rstrip(".") in service.log
    assert "401" in service.log and "key-of-acme" not in service.log
    assert await service.transcript("acme") == ["refuse"]

    async with service.http.get(f"{service.url}/spending") as response:
        assert response.status == 401
    for tenant, text, status in [
        ("nobody", "Hello.", 401),
        ("acme", None, 422),
        ("acme", " \n", 422),
        ("acme", "x" * 20_001, 422),
        ("acme", "half an emoji \ud83d", 422),
    ]:
        async with service.start(tenant, text) as response:
            assert response.status == status, text
    assert len(model.calls) == 1


async def test_credit_runs_out_for_one_tenant_and_outlives_a_restart(tmp_path, model):
    async with Support(tmp_path, model, TENANTS, credit=1, grace=30) as service:
        async with service.start("acme", "stall") as response:
            await response.content.readuntil(b"Half an")
            stopping = asyncio.create_task(service.stop(signal.SIGINT))
            await until(lambda: "Shutting down" in service.log)
            model.go_on.set()  # In time for the grace.
            assert b'"done"' in await response.read()
        await stopping
    async with Support(tmp_path, model, TENANTS, credit=1) as service:
        [(_, end)] = await service.say("acme", "More.")
        assert end["status"] == "stopped" and "ledger" in end["reason"]
        assert await service.transcript("acme") == ["stall", "Half anHeard: stall", "More."]
        assert shown(await service.say("zenith", "Hello.")) == "Heard: Hello."


async def test_sigterm_ends_the_runs_in_flight_and_saves_them(service, model):
    text = "call look_up_order 1001 and stall"
    replies = [asyncio.create_task(service.say("acme", text, n)) for n in range(20)]
    await until(lambda: len(model.calls) == 40)
    replies.append(asyncio.create_task(service.say("acme", "Waiting its turn.", 0)))
    await service.say("zenith", "This one comes after it.", "z")
    await service.stop()

    assert {events[-1][1]["status"] for events in await asyncio.gather(*replies)} == {"cancelled"}
    await until(lambda: model.cut == 20)
    stored = histories(service)
    assert all("anvil" in stored[str(n)][2].text for n in range(20))
    assert stored["0"][-1].text == "Waiting its turn."
    assert dict(query(service, "SELECT * FROM spending"))["acme"] > 20 * CALL
    assert "Application shutdown complete" in service.log


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("zenith-demo-token", "acme-demo-token", "a token of its own"),
        ("acme-staff-token", "acme-demo-token", "one for its staff"),
        ("credit_usd", "credit", "credit_usd"),
    ],
)
def test_wrong_settings_stop_the_start(tmp_path, old, new, complaint):
    settings = (EXAMPLES / "support/settings.toml").read_text().replace(old, new)
    (tmp_path / "a.toml").write_text(settings, encoding="utf-8-sig", newline="\r\n")
    command = [sys.executable, EXAMPLES / "support/service.py", "a.toml", "--port", "0"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and complaint in ended.stderr
    assert "own-key" not in ended.stderr and "Traceback" not in ended.stderr
