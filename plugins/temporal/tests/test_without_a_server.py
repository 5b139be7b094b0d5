import json
from pathlib import Path

import pytest
from kit import agent
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from thena_core import ConfigError, Image, Thena
from thena_temporal import Runs, Serve

RECORDED = json.loads(Path(__file__).with_name("histories-v1.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
async def test_a_recorded_history_replays(name):
    history = WorkflowHistory.from_json("thena:recorded", RECORDED[name])
    replayed = await Replayer(workflows=[], plugins=[Serve({})]).replay_workflow(history)
    assert replayed.replay_failure is None


def test_an_app_needs_a_journal_that_the_workers_share(tmp_path):
    with pytest.raises(ConfigError, match="'support' has no journal"):
        Serve({"support": Thena(agent())}, shared_disk=True)
    local = {"support": Thena(agent(), journal=tmp_path / "journal.db")}
    with pytest.raises(ConfigError, match="SQLite.*shared_disk=True"):
        Serve(local)
    Serve(local, shared_disk=True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Serve({"support": agent()}), "apps by name"),
        (lambda: Serve({}, data={"key": "k"}), "takes a function"),
        (lambda: Serve({}, grace=-1), "grace"),
        (lambda: Runs(None, "queue", max_attempts=0), "max_attempts"),
        (lambda: Runs(None, "queue", heartbeat_timeout=0), "heartbeat_timeout"),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda runs: runs.start("app", "x" * 1_500_000), "1,500,000 can go"),
        (lambda runs: runs.start("app", Image(bytes(2_000_000))), "Send a reference"),
        (lambda runs: runs.start("app", state={"memory": ["x" * 2_000_000]}), "1,500,000"),
        (lambda runs: runs.start("app", b"bytes"), "cannot be bytes"),
        (lambda runs: runs.start("app", data_ref={"key": "k"}), "data_ref is a name"),
        (lambda runs: runs.start(Thena(agent())), "app is a name"),
        (lambda runs: runs.answer("run", True), "by id"),
        (lambda runs: runs.answer("run", {"id": "x" * 250_000}), "250,000 bytes"),
    ],
)
async def test_bad_input_is_refused_before_temporal_is_asked(call, message):
    with pytest.raises(ConfigError, match=message):
        await call(Runs(None, "queue"))
