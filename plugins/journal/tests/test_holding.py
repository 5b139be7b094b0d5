"""One process at a time has a run, and a dead one has none."""

import asyncio
import contextlib
import datetime
import os
import signal
import subprocess
import sys
import textwrap
import threading

import pytest
import sqlalchemy
from kit import Stall, agent, results, run
from postgres import new_database

from thena_core import Agent, Thena, Workflow
from thena_core.testing import ScriptedProvider, tool_call
from thena_journal import Journal, JournalError

HEADER = """
import asyncio, os, signal, sys, time
from thena_core import Thena, Workflow

signal.signal(signal.SIGINT, signal.default_int_handler)

def say(text):
    os.write(1, f"{text}\\n".encode())

async def first(ctx):
    say("first")

async def second(ctx):
    say("second")
    await asyncio.Event().wait() if ctx.data == "stall" else await asyncio.sleep(0.05)
    return "done"

app = Thena(Workflow("flow", first, second), journal=sys.argv[1])
"""


@pytest.fixture
def script(tmp_path):
    """Starts a program in a process group of its own, which ends with the test."""
    with contextlib.ExitStack() as stack:

        def end(process):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        def start(database, code):
            command = [sys.executable, "-c", HEADER + textwrap.dedent(code), str(database)]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(command, text=True, start_new_session=True, **pipes)
            stack.callback(end, stack.enter_context(process))
            return process

        yield start


def read(process, count):
    return [process.stdout.readline().strip() for _ in range(count)]


async def first(ctx):
    raise AssertionError("It ran again.")


async def second(ctx):
    return "resumed"


RESUMING = Workflow("flow", first, second)


def counting(ran):
    async def work(ctx):
        ctx.pause()
        ran.append(1)
        await asyncio.sleep(0.05)
        return len(ran)

    return work


@pytest.mark.parametrize("where", ["one app", "two apps", "threads", "two loops"])
async def test_resumes_at_once_execute_once(database, where):
    work = counting(ran := [])
    await run(work, journal=database, run_id="r")
    again = {"run_id": "r", "answers": {"work?1": True}}
    async with Thena(work, journal=database) as app, Thena(work, journal=database) as other:
        ways = {
            "one app": lambda _: app.run(**again),
            "two apps": lambda each: each.run(**again),
            "threads": lambda each: asyncio.to_thread(each.run_sync, **again),
            "two loops": lambda _: asyncio.to_thread(asyncio.run, app.run(**again)),
        }
        ended = await asyncio.gather(*map(ways[where], [app, other, app, other]))
    assert ([each.output for each in ended], ran) == ([1] * 4, [1])


def test_many_processes_open_a_new_journal_and_run_one_id_once(database, script):
    process = script(
        database,
        """
        import sqlalchemy
        gate, opener = os.pipe()
        for _ in range(8):
            if not os.fork():
                os.close(opener)
                os.read(gate, 1)
                say(app.run_sync(run_id="r").output)
                sys.exit()
        os.close(opener)
        assert [os.wait()[1] for _ in range(8)] == [0] * 8
        """,
    )
    out, err = process.communicate(timeout=90)
    assert (sorted(out.split()), err) == ([*["done"] * 8, "first", "second"], "")


async def test_a_resume_waits_for_a_living_holder_and_not_for_a_killed_one(database, script):
    holder = script(
        database,
        """
        async def main():
            run = app.start(run_id="r", data="stall")
            await asyncio.to_thread(input)
            if not os.fork():
                say("forked")
                time.sleep(600)
            await run
        asyncio.run(main())
        """,
    )
    assert read(holder, 2) == ["first", "second"]
    print(file=holder.stdin, flush=True)
    assert read(holder, 1) == ["forked"]
    journal = Journal(database)
    assert journal.run("r").status == "running"
    assert not journal.forget("r")
    assert journal.prune(datetime.timedelta(0), unfinished=True) == 0
    resuming = asyncio.create_task(run(RESUMING, None, journal=database, run_id="r"))
    assert not (await asyncio.wait([resuming], timeout=0.2))[0]
    holder.kill()
    assert (await asyncio.wait_for(resuming, 20)).output == "resumed"


def test_a_forked_child_takes_over_from_its_killed_parent(database, script):
    parent = script(
        database,
        """
        async def main():
            app.start(run_id="r", data="stall")
            await asyncio.to_thread(input)
            if os.fork():
                os.kill(os.getpid(), signal.SIGKILL)
            say(app.run_sync(run_id="r").output)
            os._exit(0)
        asyncio.run(main())
        """,
    )
    assert read(parent, 2) == ["first", "second"]
    assert parent.communicate("\n", timeout=30)[0].split() == ["second", "done"]


def test_a_childs_work_is_kept_when_its_parent_closes_the_journal(database, script):
    process = script(
        database,
        """
        app.run_sync(run_id="parent")
        (opened, has_opened), (closed, has_closed) = os.pipe(), os.pipe()
        if not os.fork():
            app.run_sync(run_id="before")
            os.write(has_opened, b".")
            os.read(closed, 1)
            app.run_sync(run_id="after")
            os._exit(0)
        os.read(opened, 1)
        app.run_sync(run_id="parent too")
        app.close()
        os.write(has_closed, b".")
        os.wait()
        """,
    )
    process.communicate(timeout=60)
    ids = {each.id for each in Journal(database).runs(status="done")}
    assert ids == {"parent", "before", "parent too", "after"}


def test_a_script_that_never_closes_its_app_exits_cleanly(database, script):
    process = script(
        database,
        """
        async def leave():
            async for event in app.start(run_id="left", data="stall").events():
                if event.name == "second":
                    return
        asyncio.run(app.run(run_id="a"))
        asyncio.run(app.run(run_id="b"))
        asyncio.run(leave())
        app.run_sync(run_id="c")
        """,
    )
    assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
    statuses = {each.id: each.status for each in Journal(database).runs()}
    assert statuses == {"a": "done", "b": "done", "c": "done", "left": "cancelled"}


@pytest.mark.parametrize("call", ["app.run_sync({})", "asyncio.run(app.run({}))"])
async def test_ctrl_c_leaves_the_run_resumable(journal, script, call):
    process = script(journal.database, call.format("run_id='r', data='stall'"))
    assert read(process, 2) == ["first", "second"]
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    assert journal.run("r").status == "cancelled"
    assert (await run(RESUMING, None, journal=journal, run_id="r")).output == "resumed"


async def test_no_thread_or_connection_is_left(database):
    def in_use():
        return threading.active_count(), len(os.listdir("/dev/fd"))

    await run(second, journal=database)
    before, stall = in_use(), Stall()
    async with Thena(stall.wait, journal=database) as app:
        running = app.start(run_id="r")
        await stall.reached.wait()
        app.start(run_id="r"), app.start(run_id="new")
        await asyncio.sleep(0)
    assert (await running).status == "cancelled"
    assert not Journal(database).runs(status="running")
    assert in_use() == before


def cut_connections(url):
    engine = sqlalchemy.create_engine(url.replace("://", "+psycopg://"))
    with engine.connect() as connection:
        connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    engine.dispose()


@pytest.mark.parametrize("meanwhile", ["resumed", "forgotten"])
async def test_a_holder_that_was_thought_dead_runs_no_more_tools(database, meanwhile):
    paid, reached, released = [], asyncio.Event(), asyncio.Event()

    async def slowly(_):
        reached.set()
        await released.wait()
        return tool_call("pay")

    def pay():
        paid.append(1)

    async with Thena(agent(slowly, "ok", tools=[pay]), journal=database) as app:
        late = app.start("go", run_id="r")
        await reached.wait()
        if "://" in database:
            cut_connections(database)
        else:
            for name in os.listdir(f"{database}-holders"):
                os.remove(f"{database}-holders/{name}")
        assert Journal(database).run("r").status == "interrupted"
        if meanwhile == "resumed":
            await run(agent(tool_call("pay"), "ok", tools=[pay]), journal=database, run_id="r")
        else:
            assert Journal(database).forget("r")
        released.set()
        with pytest.raises(JournalError, match="taken this run over"):
            await late
    statuses = [each.status for each in Journal(database).runs()]
    assert (paid, statuses) == (([1], ["done"]) if meanwhile == "resumed" else ([], []))


@pytest.mark.servers
@pytest.mark.parametrize("mishap", ["dropped", "restarted"])
async def test_a_lost_connection_is_made_anew_idle_and_in_mid_run(postgres, mishap):
    database = new_database(postgres)

    def disturb(_=None):
        cut_connections(database) if mishap == "dropped" else (postgres.stop(), postgres.start())

    def still_held(ctx):
        return Journal(database).run(ctx.run_id).status

    async with Thena(Workflow("flow", disturb, still_held), journal=database) as app:
        assert (await app.run()).output == "running"
        disturb()
        assert (await app.run()).output == "running"


@pytest.mark.servers
async def test_while_postgres_is_down_nothing_new_starts_and_then_the_run_resumes(postgres):
    ran = []

    def pay():
        ran.append("pay")
        postgres.stop()

    model = ScriptedProvider(tool_call("pay"), "ok")
    helper = Agent("helper", provider=model, tools=[pay])
    async with Thena(helper, journal=new_database(postgres)) as app:
        try:
            for _ in range(2):
                with pytest.raises(JournalError, match="failed"):
                    await app.run("go", run_id="r")
        finally:
            postgres.start()
        assert len(model.requests) == 1
        result = await app.run(run_id="r")
    assert (result.output, ran) == ("ok", ["pay"])
    assert "outcome is unknown" in results(result.state)[0].text


def test_a_full_disk_ends_the_run_and_loses_nothing_that_was_recorded(journal, script):
    process = script(
        journal.database,
        """
        import resource
        from thena_journal import JournalError

        def room(size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        def large(ctx):
            say("large")
            room(ctx.data)
            return "x" * 10**6

        app = Thena(Workflow("flow", first, large, second), journal=sys.argv[1])
        try:
            app.run_sync(run_id="r", data=10**5)
        except JournalError:
            say("refused")
        room(resource.RLIM_INFINITY)
        say(app.run_sync(run_id="r", data=resource.RLIM_INFINITY).output)
        """,
    )
    out, err = process.communicate(timeout=60)
    assert (out.split(), err) == (["first", "large", "refused", "large", "second", "done"], "")


def test_a_read_only_journal_is_an_error_before_anything_runs(tmp_path, script):
    process = script(
        tmp_path,
        """
        import tempfile
        from thena_journal import JournalError

        with Thena(lambda ctx: None, journal=f"{sys.argv[1]}/imports.db") as warm:
            warm.run_sync()
        if os.geteuid() == 0:  # No file is read-only for root.
            os.setuid(65534)
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/journal.db"
            for read_only in (None, path, folder):
                read_only and os.chmod(read_only, 0o500)
                try:
                    with app.with_options(journal=path) as each:
                        each.run_sync()
                except JournalError as error:
                    say("refused" if path in str(error) else error)
        """,
    )
    out, err = process.communicate(timeout=60)
    assert (out.split(), err) == (["first", "second", "refused", "refused"], "")


@pytest.mark.parametrize("kind", ["text", "folder"])
async def test_what_is_no_database_is_refused_and_left_alone(journal, kind):
    notes = journal.database if kind == "text" else journal.database / "notes"
    notes.parent.mkdir(exist_ok=True)
    notes.write_text("My notes.\n" * 50)
    with pytest.raises(JournalError, match="journal.db failed: (file is not a|unable to open)"):
        await run(first, journal=journal)
    assert notes.read_text() == "My notes.\n" * 50


async def test_a_later_format_is_refused_and_left_alone(database):
    url = database.replace("://", "+psycopg://") if "://" in database else f"sqlite:///{database}"
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE thena_journal AS SELECT 2 AS version")
    with pytest.raises(JournalError, match="format version 2.*Upgrade"):
        await run(first, journal=database)
    assert sqlalchemy.inspect(engine).get_table_names() == ["thena_journal"]


@pytest.mark.parametrize("touched", [False, True])
async def test_the_files_are_their_owners_alone(tmp_path, monkeypatch, touched):
    monkeypatch.chdir(tmp_path)
    folder, before = tmp_path / ".thena", os.umask(0)

    def open_to_others(ctx):
        return {each.name: each.stat().st_mode & 0o77 for each in folder.glob("journal*")}

    try:
        if touched:
            folder.mkdir()
            (folder / "journal.db").touch()
        modes = (await run(open_to_others, journal=True)).output
    finally:
        os.umask(before)
    assert modes == {f"journal.db{end}": 0 for end in ("", "-wal", "-shm", "-holders")}


async def test_a_link_to_the_file_sees_its_holders(journal, tmp_path):
    (tmp_path / "link.db").symlink_to(journal.database)
    status = await run(lambda ctx: Journal(tmp_path / "link.db").runs()[0].status, journal=journal)
    assert status.output == "running"


async def test_pruning_takes_old_runs_whole(database):
    journal, now = Journal(database), datetime.timedelta(0)
    await run(second, "a-private-prompt", journal=journal, run_id="done")
    await run(counting([]), journal=journal, run_id="paused")
    await run(counting([]), journal=journal, run_id="forgotten")
    assert journal.prune(datetime.timedelta(days=1), unfinished=True) == 0
    assert (journal.prune(now), journal.forget("forgotten"), journal.forget("x")) == (1, 1, 0)
    assert [each.id for each in journal.runs()] == ["paused"]
    assert journal.prune(now, unfinished=True) == 1
    if "://" not in database:
        assert b"a-private-prompt" not in journal.database.read_bytes()
    assert (await run(second, "another", journal=journal, run_id="done")).output == "resumed"
