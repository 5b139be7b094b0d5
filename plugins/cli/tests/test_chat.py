"""`thena chat`."""

APP = """
async def reply(request):
    if request.messages[-1].text.endswith("fail"):
        raise ProviderError("The server is down.")
    if request.messages[-1].text.endswith("slow"):
        return await spoken("Thinking", gate)(request)
    return "<" + " ".join("|".join(each.text for each in request.messages).split()) + ">"
prompt = pathlib.Path("p.md")
agent = Agent("bot", provider=lambda ctx: ScriptedProvider(reply), instructions=prompt)
"""


def test_piped_lines_are_turns_and_a_failed_one_loses_nothing(thena):
    thena.write("p.md", "P")
    thena.app(APP)
    code, out, err = thena("chat", "a.py", "-q", piped=b"one\r\n\nfail\ntwo\n/undo\n/undo\nthree")
    first, second, third = out.splitlines()
    assert (code, first, third) == (1, "<P|one>", "<P|one|<P|one>|three>")
    assert second.replace("fail two", "fail|two") == "<P|one|<P|one>|fail|two>"
    assert "ProviderError: The server is down." in err


def test_at_a_terminal_lines_are_edited_prompts_reloaded_and_turns_cancelled(thena):
    thena.write("p.md", "Old")
    thena.app(APP)
    chat = thena.terminal("chat", "a.py")
    chat.expect("you> ")
    chat.type("ne\x01o\n")  # Ctrl-A goes to the start of the line.
    chat.expect("<Old|one>")
    thena.write("p.md", "New")
    for _ in range(2):
        chat.expect("you> ")
        chat.type("slow\n")
        chat.expect("Thinking")
        chat.type("\x03")
        chat.expect("Cancelled.")
    chat.expect("you> ")
    chat.type("two\n")
    chat.expect("<New|one|<Old|one>|slow")
    chat.expect("you> ")
    chat.type("\x04")
    assert chat.end()[0] == 0
