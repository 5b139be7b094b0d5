"""What is written, where, and what it survives."""

import asyncio
import errno
import json
import math
import os
import stat
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest
from kit import Stall, add, agent, run

from thena_core import ConfigError, ProviderError, Thena, Usage, Workflow, loop
from thena_core.testing import tool_call
from thena_report import Report


@pytest.fixture
def report(tmp_path):
    return Report(tmp_path / "reports")


def read(report, run_id):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    text = report.path(run_id).with_name("report.json").read_text(encoding="utf-8")
    return json.loads(text, parse_constant=refuse)


def tops(report, run_id):
    return [part["nodes"][0] for part in read(report, run_id)["parts"]]


def listed(report):
    lines = (report.dir / "index.html").read_bytes().rpartition(b"hidden>")[2].split(b"\n")
    return [json.loads(line) for line in lines if line]


def written(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def python(code, *arguments):
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


async def echo(ctx):
    return ctx.prompt


async def test_the_option_writes_a_page_its_json_and_the_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adder = agent(tool_call("add", a=1, b=2), "3", tools=[add])
    result = await run(adder, "1 + 2?", report=True)
    assert Report().path(result.run_id) == tmp_path / "report" / result.run_id / "index.html"
    assert Report().path(result.run_id).is_file()
    document = read(Report(), result.run_id)
    assert (document["version"], document["run_id"]) == (1, result.run_id)
    top, _, tool, chat = document["parts"][0]["nodes"]
    assert (top["content"], top["usage"]["chat_calls"]) == ({"prompt": "1 + 2?", "output": "3"}, 2)
    assert (tool["parent"], tool["content"]["arguments"]) == ("agent", {"a": 1, "b": 2})
    assert chat["content"]["reply"]["content"] == "3"
    assert [(each["link"], each["prompt"]) for each in listed(Report())] == [
        (f"{result.run_id}/index.html", "1 + 2?")
    ]


@pytest.mark.parametrize(("format", "name"), [("html", "index.html"), ("json", "report.json")])
async def test_a_format_writes_only_its_file(tmp_path, format, name):
    await run(echo, run_id="a", report={"dir": str(tmp_path), "format": format})
    assert list((tmp_path / "a").iterdir()) == [tmp_path / "a" / name]
    assert Report(tmp_path, format).path("a") == tmp_path / "a" / name


def test_wrong_settings_are_refused_at_once():
    with pytest.raises(ConfigError, match='"html", "json" or "both"'):
        Report(format="pdf")
    with pytest.raises(TypeError, match="content"):
        Report(content="no")


async def test_a_run_is_reported_however_it_ends(report):
    async def stop(ctx):
        ctx.stop("enough")

    async def pause(ctx):
        await ctx.pause("may I?")

    with pytest.raises(ProviderError):
        await run(agent(ProviderError("down")), run_id="failed", report=report)
    await run(stop, run_id="stopped", report=report)
    await run(pause, run_id="paused", report=report)
    stall = Stall()
    task = asyncio.create_task(run(agent(stall.wait), run_id="cancelled", report=report))
    await stall.reached.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    for status in ("failed", "stopped", "paused", "cancelled"):
        assert tops(report, status)[0]["status"] == status
    assert tops(report, "stopped")[0]["content"]["reason"] == "enough"
    assert "down" in tops(report, "failed")[0]["content"]["error"]


async def test_the_loop_runs_during_a_write_and_a_cancellation_waits_for_it(report, monkeypatch):
    writing, go_on, mkdir = threading.Event(), threading.Event(), os.mkdir

    def slow_disk(*arguments):
        writing.set()
        assert go_on.wait(30)
        mkdir(*arguments)

    monkeypatch.setattr(os, "mkdir", slow_disk)
    async with Thena(Workflow("outer", agent("hi", plugins=[report]))) as app:
        running = app.start("go", run_id="a")
        await asyncio.to_thread(writing.wait)
        running.cancel()
        asyncio.get_running_loop().call_later(0.05, go_on.set)
        assert (await running).status == "cancelled"
        assert tops(report, "a")[0]["content"]["output"] == "hi"


@pytest.mark.parametrize(
    "ending",
    [
        # asyncio.run cancels what is left.
        """
        async def main():
            app.start(run_id="a")
            await asyncio.to_thread(reached.wait)
        asyncio.run(main())
        """,
        # The app's own loop winds down at exit, when thread pools have shut.
        """
        threading.Thread(target=lambda: app.run_sync(run_id="a"), daemon=True).start()
        reached.wait()
        """,
    ],
    ids=["asyncio.run", "at exit"],
)
def test_a_program_that_ends_in_the_middle_of_a_run_reports_it(report, ending):
    start = """
        import asyncio, sys, threading
        from thena_core import Thena
        reached = threading.Event()
        async def forever(ctx):
            reached.set()
            await asyncio.Event().wait()
        app = Thena(forever, report={"dir": sys.argv[1]})
        """
    for _ in range(2):
        assert python(start + ending, report.dir).communicate()[0] == ""
    assert [top["status"] for top in tops(report, "a")] == ["cancelled"] * 2
    assert len(listed(report)) == 2


async def test_secrets_are_masked_and_data_is_in_no_file(report):
    key = "ghp_" + os.urandom(18).hex()

    async def look_up(token: str):
        return f"used {key}"

    looker = agent(tool_call("look_up", token=key), key, tools=[look_up])
    await run(looker, f"plain words and {key}", data={"account": "acme-4711"}, report=report)
    assert b"plain words" in written(report.dir)
    assert key.encode() not in written(report.dir)
    assert b"acme-4711" not in written(report.dir)


async def test_data_is_in_no_file_with_masking_off(report):
    await run(agent("hi"), data={"account": "acme-4711"}, report=report, redact=False)
    assert b"acme-4711" not in written(report.dir)


async def test_without_content_the_tree_times_and_usage_remain(tmp_path):
    async def noting(ctx):
        ctx.note(zebra="zebra")
        ctx.charge(Usage(cost_usd=0.5))
        raise ValueError("zebra")

    report = Report(tmp_path, content=False)
    steps = Workflow("flow", noting, agent("zebra"))
    with pytest.raises(ValueError, match="zebra"):
        await run(steps, "zebra", run_id="a", report=report)
    await run(agent("zebra", instructions="zebra"), "zebra", report=report)
    assert b"zebra" not in written(tmp_path)
    nodes = read(report, "a")["parts"][0]["nodes"]
    assert [(node["id"], node["status"]) for node in nodes] == [
        ("flow", "failed"),
        ("flow/noting", "failed"),
    ]
    assert nodes[0]["duration"] > 0
    assert nodes[0]["usage"]["cost_usd"] == 0.5


async def test_repeated_notes_are_all_kept(report):
    answers = iter([False, False, True])
    await run(loop(echo, until=lambda ctx: next(answers)), run_id="a", report=report)
    notes = [note["values"] for note in tops(report, "a")[0]["notes"]]
    assert notes == [{"round": 1}, {"round": 2}, {"round": 3}, {"ended": "until"}]


async def test_a_long_conversation_holds_each_message_once(report):
    turns = [tool_call("add", a=number, b=0) for number in range(30)]
    await run(agent(*turns, "done", tools=[add]), run_id="a", report=report)
    prompts = read(report, "a")["parts"][0]["prompts"]
    assert [len(prompt["messages"]) for prompt in prompts] == [1] + [2] * 30
    assert (prompts[-1]["base"], prompts[-1]["kept"]) == ("agent/chat#30", 59)


async def test_values_that_json_lacks_are_written_as_strict_json(report):
    async def odd(ctx):
        ctx.charge(Usage(cost_usd=math.nan))
        return "\ud800 \\\udfff é </script>"

    await run(odd, run_id="a", report=report, redact=False)
    top = tops(report, "a")[0]
    assert top["usage"]["cost_usd"] is None
    assert top["content"]["output"] == "\ud800 \\\udfff é </script>"


async def test_any_run_id_gets_a_safe_folder_of_its_own(report, tmp_path):
    ids = ["../x", "..", ".", "/etc", "a/b", "a\\b", "a_b", "a-b", "a?b", "A-b", "index.html"]
    ids += [".gitignore", "CON", "con", "nul.txt", "x" * 5000, "x" * 5001, "\0", "\ud800", "a\n"]
    ids += ["é", "e\u0301", "a", "a.", "a ", "-rf"]
    ids.append(report.path("a/b").parent.name)
    async with Thena(echo, report=report) as app:
        for run_id in ids:
            await app.run(run_id=run_id)
    folders = [report.path(run_id).parent for run_id in ids]
    assert list(tmp_path.iterdir()) == [report.dir]
    assert {folder.resolve().parent for folder in folders} == {report.dir.resolve()}
    assert len({folder.name.lower() for folder in folders}) == len(ids)
    assert not {"con", "nul"} & {folder.name.lower().split(".")[0] for folder in folders}
    assert [read(report, run_id)["run_id"] for run_id in ids] == ids


async def test_a_link_is_not_followed_out_of_the_folder(report, tmp_path, caplog):
    (outside := tmp_path / "outside").mkdir()
    report.dir.mkdir()
    (report.dir / "a").symlink_to(outside)
    await run(echo, run_id="a", report=report)
    assert list(outside.iterdir()) == []
    assert "is a link" in caplog.text


async def test_a_run_id_that_comes_again_gains_a_part_in_any_format(report):
    for format in ("html", "json", "html", "both"):
        await run(echo, format, run_id="a", report=Report(report.dir, format))
    outputs = [top["content"]["output"] for top in tops(report, "a")]
    assert outputs == ["html", "json", "html", "both"]
    assert (report.dir / "a/report.json").read_bytes() in report.path("a").read_bytes()


async def test_an_earlier_report_that_cannot_be_continued_is_kept(report):
    (report.dir / "a").mkdir(parents=True)
    (report.dir / "a/report.json").write_text('{"version": 99}')
    await run(echo, run_id="a", report=report)
    assert [path.read_text() for path in report.dir.glob("a/report-kept-*.json")] == [
        '{"version": 99}'
    ]
    assert len(tops(report, "a")) == 1


async def test_on_an_agent_every_ending_is_a_part(report):
    worker = agent(*["ok"] * 20, plugins=[report])

    async def fan_out(ctx):
        return await ctx.map(worker, [f"job {number}" for number in range(20)])

    await run(fan_out, run_id="a")
    prompts = {top["content"]["prompt"] for top in tops(report, "a")}
    assert prompts == {f"job {number}" for number in range(20)}


def test_many_runs_and_processes_at_once_lose_nothing(report):
    code = """
        import asyncio, sys
        from thena_core import Thena
        async def echo(ctx):
            return ctx.prompt
        async def main():
            async with Thena(echo, report={"dir": sys.argv[1]}) as app:
                ids = [None, "shared"] * 15
                runs = [app.run(f"{sys.argv[2]} {n}", run_id=id) for n, id in enumerate(ids)]
                await asyncio.gather(*runs)
        asyncio.run(main())
        """
    processes = [python(code, report.dir, number) for number in range(4)]
    assert [process.communicate()[0] for process in processes] == [""] * 4
    assert len({entry["prompt"] for entry in listed(report)}) == 120
    assert len({top["content"]["output"] for top in tops(report, "shared")}) == 60
    assert len(list(report.dir.glob("*/report.json"))) == 61
    assert not list(report.dir.rglob("*.tmp"))


async def test_a_new_run_only_appends_to_the_list(report):
    await run(echo, report=report)
    page = report.dir / "index.html"
    before, inode = page.read_bytes(), page.stat().st_ino
    await run(echo, report=report)
    assert page.stat().st_ino == inode
    assert page.read_bytes().rpartition(b"\n")[0] == before


async def test_only_the_owner_can_read(tmp_path):
    umask = os.umask(0)
    try:
        for _ in range(2):
            await run(echo, run_id="a", report=Report(tmp_path / "deep/er"))
    finally:
        os.umask(umask)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


async def test_a_relative_dir_is_fixed_when_the_plugin_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Thena(echo, report={"dir": "out"}) as app:
        Path("elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        await app.run(run_id="a")
    assert (tmp_path / "out/a/index.html").is_file()


async def test_git_sees_no_report_and_all_of_the_users_files(tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", tmp_path, *arguments], text=True)

    git("init", "-q")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    for folder in ("new", "new", "mine"):
        await run(echo, report=Report(tmp_path / folder))
    untracked = git("ls-files", "--others", "--exclude-standard").split()
    assert untracked == ["mine/index.html", "mine/notes.txt"]


async def test_the_users_own_index_page_is_left_alone(tmp_path, caplog):
    (tmp_path / "index.html").write_text("mine")
    await run(echo, run_id="a", report=Report(tmp_path))
    assert (tmp_path / "index.html").read_text() == "mine"
    assert (tmp_path / "a/index.html").is_file()
    assert "choose another dir" in caplog.text


def test_a_disk_that_fills_costs_no_result_and_spoils_no_report(report):
    code = """
        import resource, sys
        from thena_core import Thena
        async def echo(ctx):
            return ctx.prompt
        with Thena(echo, report={"dir": sys.argv[1]}) as app:
            app.run_sync("first", run_id="a")
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            print(app.run_sync("second", run_id="a").output, app.run_sync("third").output)
        """
    said = python(code, report.dir).communicate()[0]
    assert "second third" in said
    assert said.count(os.strerror(errno.EFBIG)) == 2
    assert [top["content"]["output"] for top in tops(report, "a")] == ["first"]
    assert [path.name for path in report.dir.iterdir() if path.is_dir()] == ["a"]
    assert not list(report.dir.rglob("*.tmp"))


def test_jinja2_is_not_imported_until_a_page_is_written():
    code = "import sys, thena_report; thena_report.Report(); print('jinja2' in sys.modules)"
    assert python(code).communicate()[0] == "False\n"


async def test_todays_json_has_the_fields_of_the_committed_version(report):
    def fields(document):
        part = document["parts"][0]
        node, prompt = part["nodes"][0], part["prompts"][0]
        return document["version"], [set(x) for x in (document, part, node, node["usage"], prompt)]

    adder = agent("3", tools=[add], instructions="Add.")
    await run(adder, run_id="a", report=report)
    committed = json.loads(Path(__file__).with_name("report-v1.json").read_bytes())
    assert fields(read(report, "a")) == fields(committed)
