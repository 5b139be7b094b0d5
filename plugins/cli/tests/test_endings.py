"""Exit codes, errors and signals."""

import json
import signal

import pytest

KEY = "sk-proj-4eC39HqLyjWDarjtT1zdp7dcAbCdEfGh"


def test_a_stopped_run_prints_no_answer(thena):
    thena.app("""
        flow = loop(Agent("agent", provider=ScriptedProvider("Draft.")), until=lambda ctx: False)
    """)
    code, out, err = thena("run", "a.py", "Go.", "--set", "budget.max_chat_calls=1", "-q")
    assert (code, out) == (3, "")
    assert err == "thena: Stopped: the budget's max_chat_calls=1 is used up\n"


def test_a_pause_is_listed_and_can_be_answered(thena):
    thena.app("""
        async def confirm(ctx):
            return f"{ctx.run_id} {ctx.pause('Send it?')!r}"
    """)
    code, out, err = thena("run", "a.py", "--run-id", "r1")
    assert (code, out) == (4, "")
    assert '- confirm?1: "Send it?"' in err
    assert "--set journal=true" in err and "--answer" not in err
    recorded = ("run", "a.py", "--set", "journal=true", "--run-id", "r1")
    assert "--run-id r1 --answer 'confirm?1=VALUE'" in thena(*recorded)[2]
    resumed = thena(*recorded, "--answer", "confirm?1=false")
    assert resumed[:2] == (0, "r1 False")


def test_an_error_in_the_users_code_is_one_masked_line_with_its_place(thena):
    thena.write("a.py", f"""\
        KEY = "{KEY}"
        async def step(ctx):
            local = "a " + "local value"
            raise ValueError("refused\\n" + KEY)
    """)  # fmt: skip
    line = "ValueError: refused [REDACTED] (a.py:4)"
    assert thena("run", "a.py") == (1, "", f"thena: {line}\n")
    code, out, err = thena("run", "a.py", "--traceback", "--json")
    assert (code, json.loads(out)["status"]) == (1, "failed")
    assert 'a.py", line 4, in step' in err
    assert KEY not in out + err
    assert "a local value" not in err


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("x = 1\ndef (", "SyntaxError: invalid syntax (a.py:2)"),
        (f"raise KeyError('{KEY}')", "KeyError: '[REDACTED]' (a.py:1)"),
        ("import sys\nsys.exit(0)", "SystemExit: 0 (a.py:2)"),
    ],
)
def test_so_is_an_error_while_the_file_is_imported(thena, source, line):
    thena.write("a.py", source)
    assert thena("run", "a.py", "Go.") == (1, "", f"thena: {line}\n")


def test_wrong_usage_is_one_line(thena):
    code, out, err = thena("run", "a.py", "--reprot")
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert "--report" in err


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_cancels_and_the_report_is_written(thena, number, code):
    thena.app('agent = Agent("agent", provider=ScriptedProvider(spoken("Half", gate)))')
    running = thena.start("run", "a.py", "Go.", "--report", "--run-id", "r1")
    running.expect("Half")
    running.process.send_signal(number)
    ended, _, err = running.end()
    assert ended == code
    assert err.splitlines()[1:] == ["thena: Cancelled.", "Report: report/r1/index.html"]
    assert "cancelled" in (thena.folder / "report/r1/report.json").read_text()


def test_a_second_ctrl_c_leaves_a_step_that_will_not_end(thena):
    thena.app("""
        async def stubborn(ctx):
            try:
                pathlib.Path("started").touch()
                await gate()
            finally:
                pathlib.Path("cancelled").touch()
                time.sleep(600)
    """)
    running = thena.start("run", "a.py")
    for sign in ("started", "cancelled"):
        thena.wait_for(sign)
        running.process.send_signal(signal.SIGINT)
    assert running.end() == (130, "", "")


def test_with_no_redactor_a_message_is_kept_back_until_it_is_asked_for(thena):
    thena.app("""
        class Broken:
            @hookimpl
            def thena_redact(self, text):
                raise RuntimeError
        async def step(ctx):
            raise ValueError("blue " + "whale")
        app = Thena(step, plugins=[Broken()])
    """)
    code, _, err = thena("run", "a.py")
    assert code == 1
    assert "thena: ValueError: no redactor" in err
    assert "whale" not in err
    assert "thena: ValueError: blue whale" in thena("run", "a.py", "--traceback")[2]


def test_restored_work_is_not_shown_as_running_again(thena):
    thena.app("""
        async def prepare(ctx): return "ready"
        async def flow(ctx): return [await ctx.run(prepare), ctx.pause()]
    """)
    recorded = ("run", "a.py:flow", "--set", "journal=true", "--run-id", "r1")
    assert "journal," not in thena(*recorded)[2]
    assert "= prepare comes from the journal" in thena(*recorded, "--answer", "flow?1=1")[2]
