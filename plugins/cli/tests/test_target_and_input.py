"""Finding what to run, and the prompt to run it with."""

import os
import sys

ECHO = 'agent = Agent("agent", provider=echo)'


def test_a_file_in_a_package_is_imported_as_its_author_expects(thena):
    thena.write("src/shop/__init__.py", "")
    thena.write("src/shop/prices.py", "TEA = 3")
    thena.write("src/shop/names.py", "SHOP = 'Leaf'")
    thena.write("src/shop/main.py", """\
        from __future__ import annotations
        import dataclasses, names
        from .prices import TEA
        @dataclasses.dataclass
        class Bill:
            shop: str
            total: int
        async def bill(ctx):
            return Bill(names.SHOP, TEA)
        if __name__ == "__main__":
            raise RuntimeError
    """)  # fmt: skip
    assert thena("run", "src/shop/main.py", "-q") == (0, '{"shop": "Leaf", "total": 3}\n', "")


def test_a_file_named_like_a_standard_module_and_a_module_by_name(thena):
    thena.write("bots/sibling.py", "NAME = 'agent'")
    thena.app(
        "import json, sibling\njson.loads\nbot = Agent(sibling.NAME, provider=echo)", "bots/json.py"
    )
    assert thena("run", "bots/json.py", "Hi")[:2] == (0, "Hi")
    thena.app(ECHO, "bots/plain.py")
    assert thena("run", "bots.plain:agent", "Hi")[:2] == (0, "Hi")


def test_the_outermost_step_is_found_through_tools_and_functions(thena):
    thena.app("""
        helper = Agent("helper", provider=echo)
        lead = Agent("lead", provider=echo, tools=[helper.as_tool("Helps.")])
        async def route(ctx):
            return "routed " + await ctx.run(lead)
        flow = alias = Workflow("flow", route)
    """)
    assert thena("run", "a.py", "Hi")[:2] == (0, "routed Hi")


def test_what_is_in_doubt_or_missing_is_said(thena):
    thena.app('one, two = Agent("one", provider=echo), Agent("two", provider=echo)')
    said = {
        "a.py": "Name the one to run: a.py:one, a.py:two.",
        "a.py:on": "a.py has no 'on'. What can be run there: one, two.",
        "b.py": "There is no file b.py.",
        "a.py:one": "An agent needs a prompt. Give one as an argument, or pipe one in.",
    }
    for target, line in said.items():
        assert thena("run", target) == (2, "", f"thena: {line}\n")


def test_piped_text_follows_the_argument_however_it_was_saved(thena):
    thena.app(ECHO)
    saved = b"\xef\xbb\xbfcaf\xc3\xa9\r\ntea\r\n"
    assert thena("run", "a.py", "Sum up.", piped=saved)[:2] == (0, "Sum up.\n\ncafé\ntea")
    code, _, err = thena("run", "a.py", piped="tea".encode("utf-16"))
    assert code == 2
    assert "not UTF-8" in err


def test_input_that_is_left_open_is_given_up_and_a_slow_pipeline_is_waited_for(thena):
    thena.app(ECHO)
    reading, writing = os.pipe()
    left_open = thena.start("run", "a.py", "Alone", stdin=reading)
    slow = '(until [ -e go ]; do sleep 0.02; done; echo late) | "$0" -m thena_cli run a.py Hi'
    pipeline = thena.start(command=["sh", "-c", slow, sys.executable])
    try:
        pipeline.expect("Waiting for standard input", pipeline.process.stderr)
        code, out, err = left_open.end()
    finally:
        thena.write("go", "")
        os.close(reading)
        os.close(writing)
    assert (code, out) == (0, "Alone")
    assert "--stdin" in err
    assert pipeline.end()[:2] == (0, "Hi\n\nlate")
