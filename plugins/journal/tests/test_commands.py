"""The commands, in processes of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from kit import run

from thena_journal import Replay


def thena(*arguments, code=0, **variables):
    command = [sys.executable, "-m", "thena_cli", *arguments]
    environment = {**os.environ, **variables}
    ended = subprocess.run(command, input="", capture_output=True, text=True, env=environment)
    assert ended.returncode == code, ended.stderr
    return ended.stdout if code in (0, 1) and ended.stdout else ended.stderr


async def test_from_a_paused_run_to_a_file_for_tests(shop):
    assert "no journal at" in thena("runs", code=2)
    assert not Path(".thena").exists()
    thena("run", "shop.py", "Refund order 7.", "--run-id", "a", code=4)
    [listed] = json.loads(thena("runs", "--json", "--status", "paused"))
    thena("run", "shop.py", "--run-id", "a", "--answer", f"{listed['pending'][0]['id']}=true")
    assert "done        tool      shop/cashier/refund\n" in thena("runs", "show", "a")
    assert thena("replay", "a") == "The run a is as it was recorded.\n"
    thena("runs", "export", "a", "a.json")
    assert (await run(shop.flow, None, plugins=[Replay("a.json")])).output.refunded == 30

    Path("cashier.md").write_text("You pay refunds.\nBe kind.\nNever promise anything.\n")
    verdict = json.loads(thena("replay", "a", "--json", code=1))
    assert verdict["differs_at"] == "shop/cashier/chat"
    assert "\n-Be brief.\n+Be kind.\n" in verdict["message"]
    said = thena("replay", "a", "--from", "shop/cashier", code=4)
    assert ("> refund" in said, "> look_up" in said) == (True, False)
    assert thena("runs", "prune", "--days", "0") == "Deleted 1 run.\n"
    fork, waits = thena("runs").splitlines()
    assert waits.startswith("  waits for shop/cashier/refund?")
    assert "It is stopped: the record ends" in thena("replay", fork.split()[0])


async def test_a_journal_elsewhere_and_an_app_that_must_be_named(database, shop):
    async def asks(ctx):
        ctx.pause()

    asks.__name__ = "a\x1b[2Jb"
    await run(asks, journal=database, run_id="r")
    listing = thena("runs", "--journal-env", "WHERE", WHERE=database)
    assert ("a\\u001b[2Jb" in listing, "\x1b" in listing) == (True, False)
    assert "Name the app" in thena("replay", "r", "--journal", database, code=2)
    said = thena("replay", "r", "shop.py", "--journal", database, code=1)
    assert said.startswith("shop differs: the record has the step")
    assert "has no run 'x'" in thena("runs", "show", "x", "--journal", database, code=1)
