"""Standard output is the answer, and only the answer."""

import json

LOOK = """
def look(password: str) -> str:
    return "Found."
CALL = [tool_call("look", password="hunter2-and-more")]
"""
NOT_THE_ANSWER = "is not the answer"


def test_a_pipe_gets_the_last_agents_words_before_the_reply_ends(thena):
    thena.app("""
        replies = spoken("Draft."), spoken("Ro", gate, "se")
        writer = Agent("writer", provider=ScriptedProvider(*replies))
        critic = Agent("critic", provider=ScriptedProvider(spoken("Dull.")))
        flow = Workflow("flow", writer, Workflow("again", critic, writer))
    """)
    running = thena.start("run", "a.py", "A poem.")
    running.expect("Ro")
    thena.write("go", "")
    code, rest, err = running.end()
    assert (code, running.seen, rest) == (0, "Ro", "se")
    assert err.splitlines()[:3] == ["> writer", "> critic", "> writer"]


def test_a_remark_before_a_tool_call_stays_out_of_a_pipe_however_long_it_is(thena):
    thena.app(LOOK + """
replies = spoken("Let me look. " * 500, "Now.", calls=CALL), spoken("It is ", "here.")
agent = Agent("agent", provider=ScriptedProvider(*replies), tools=[look])
""")  # fmt: skip
    code, out, err = thena("run", "a.py", "Look.")
    assert (code, out) == (0, "It is here.")
    assert '> look {"password": "[REDACTED]"}' in err
    assert NOT_THE_ANSWER not in err


def test_a_retry_repeats_nothing_and_one_that_differs_is_announced_or_kept_from_a_file(thena):
    thena.app("""
        same = Agent("same", provider=ScriptedProvider(spoken("One ", None, "One ", "two")))
        other = Agent("other", provider=ScriptedProvider(spoken("Half", None, "Whole")))
    """)
    assert thena("run", "a.py:same", "Go.", "-q") == (0, "One two", "")
    code, out, err = thena("run", "a.py:other", "Go.")
    assert (code, out) == (0, "Half\nWhole")
    assert NOT_THE_ANSWER in err
    assert thena("run", "a.py:other", "Go.", "-q", "--no-stream") == (0, "Whole", "")
    with (thena.folder / "out.txt").open("wb") as file:
        assert thena("run", "a.py:other", "Go.", "-q", stdout=file) == (0, "", "")
    assert (thena.folder / "out.txt").read_text() == "Whole"


def test_text_that_a_hook_may_change_and_typed_output_come_from_the_result(thena):
    thena.app("""
        class Censor:
            @hookimpl
            def thena_response(self, response):
                return response.replace("rude", "****")
        rude = ScriptedProvider(spoken("A rude", " word"))
        guarded = Agent("a", provider=rude, plugins=[Censor()])
        slow_to_learn = ScriptedProvider(spoken("No."), spoken('["1"]'))
        typed = Agent("b", provider=slow_to_learn, output=list[int])
    """)
    assert thena("run", "a.py:guarded", "Go.", "-q") == (0, "A **** word", "")
    assert thena("run", "a.py:typed", "Go.", "-q") == (0, "[1]\n", "")


def test_control_characters_are_exact_in_a_pipe_and_harmless_on_a_terminal(thena):
    text = "é\x1b]0;title\x07\r\n\x9b2Jend"
    thena.app(LOOK + f"""
def fail() -> str:
    raise ToolError({text!r})
replies = spoken("Let me look.", calls=[tool_call("fail")]), spoken({text!r})
agent = Agent("agent", provider=ScriptedProvider(*replies), tools=[fail])
""")  # fmt: skip
    assert thena("run", "a.py", "Go.")[:2] == (0, text)
    terminal = thena.terminal("run", "a.py", "Go.")
    for shown in ("Let me look.\r\n", NOT_THE_ANSWER, "fail failed", "\\u009b2Jend\r\n", "Done in"):
        terminal.expect(shown)
    assert not any(code in terminal.seen for code in ("\x1b]", "\x07", "\x9b", "\r\r"))
    assert terminal.end()[0] == 0


def test_a_closed_pipe_cancels_the_run_quietly(thena):
    thena.app("""
        reply = spoken("One\\n", gate, "Two\\n", lambda: gate("never"))
        agent = Agent("agent", provider=ScriptedProvider(reply))
    """)
    running = thena.start("run", "a.py", "Go.")
    running.expect("One\n")
    running.process.stdout.close()
    thena.write("go", "")
    assert running.end() == (141, "", "")


def test_nothing_that_the_program_prints_reaches_json(thena):
    thena.app("""
        import atexit, os
        print("importing")
        atexit.register(print, "leaving")
        async def step(ctx):
            os.system("echo child")
            return {"said": ctx.prompt}
    """)
    code, out, err = thena("run", "a.py", "Hi", "--json", "--run-id", "first")
    result = json.loads(out)
    assert (code, result["status"], result["run_id"]) == (0, "done", "first")
    assert result["output"] == {"said": "Hi"}
    assert {"importing", "child", "leaving"} < set(err.splitlines())


def test_a_reader_that_does_not_read_yet_does_not_stall_the_run(thena):
    thena.app("""
        async def sign():
            pathlib.Path("went-on").touch()
        agent = Agent("agent", provider=ScriptedProvider(spoken("x" * 1_000_000, sign, "y")))
    """)
    running = thena.start("run", "a.py", "Go.", "-q")
    thena.wait_for("went-on")
    assert running.end() == (0, "x" * 1_000_000 + "y", "")
