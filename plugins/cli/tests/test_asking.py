"""Questions for the person at the terminal."""

APP = """
async def pay(to: str, ctx: Context) -> str:
    return repr(await ctx.ask("Pay?"))
calls = [tool_call("pay", to=to) for to in ("ann\\x1b[2K\\u200b" + "n" * 200, "bob", "cy")]
def results(request):
    return " ".join(each.text for each in request.messages if each.role == "tool")
async def first(request):
    await gate()
    return calls
agent = Agent("agent", provider=ScriptedProvider(first, results), tools=[pay])
"""
ASKED = "Enter to pause: "


def test_questions_come_one_at_a_time_and_typing_ahead_answers_none(thena):
    thena.app(APP)
    terminal = thena.terminal("run", "a.py", "Go.")
    terminal.type("y\n")
    terminal.expect("y\r\n")
    thena.write("go", "")
    shown = ["ann\\u001b[2K\\u200b" + "n" * 200, "bob", "cy"]
    for number, (to, typed) in enumerate(zip(shown, ["N", "y", "only half"], strict=True), 1):
        terminal.expect(f'? pay {{"to": "{to}"}}\r\n? Pay?')
        terminal.expect(ASKED)
        assert terminal.seen.count(ASKED) == number
        terminal.type(typed + "\n")
    terminal.expect("False True 'only half'")
    assert terminal.end()[0] == 0


def test_an_answer_out_of_a_file_from_windows_is_the_same_value(thena):
    thena.app("async def step(ctx):\n    return [ctx.pause() for _ in range(3)]")
    answers = ["step?1=30\r", "step?2=\ufeffFalse\r", "step?3= 007 "]
    said = thena("run", "a.py", "-q", *[f"--answer={each}" for each in answers])
    assert said == (0, '[30, false, " 007 "]\n', "")


def test_no_answer_and_no_terminal_pause_and_ctrl_c_cancels(thena):
    thena.app("async def step(ctx):\n    return await ctx.ask('Send it?')")
    assert thena("run", "a.py", piped=b"y\n")[:2] == (4, "")
    for key, said, code in [("\n", "Paused.", 4), ("\x03", "Cancelled.", 130)]:
        terminal = thena.terminal("run", "a.py")
        terminal.expect(ASKED)
        terminal.type(key)
        terminal.expect(said)
        assert terminal.end()[0] == code
