import pytest

from thena_core import Agent, ConfigError, Context, Thena, hookimpl
from thena_core.testing import ScriptedProvider, tool_call
from thena_jinja import Jinja


def first_lines(instructions, *replies, tools=(), plugins=(), **run):
    """The first line of the system message of each model call."""
    model = ScriptedProvider(*replies, "Done.")
    agent = Agent("host", provider=model, instructions=instructions, tools=tools, plugins=plugins)
    with Thena(agent, jinja={"values": {"shop": "Acme"}}) as app:
        app.run_sync("Go.", **run)
    return [request.messages[0].text.splitlines()[0] for request in model.requests]


def test_each_model_call_sees_the_state_as_it_is_then():
    def finish(ctx: Context) -> None:
        ctx.state.tasks.pop()

    template, state = "{{ shop }}: {{ state.tasks | length }} left.", {"tasks": ["a", "b"]}
    lines = first_lines(template, tool_call("finish"), tools=[finish], state=state)
    assert lines == ["Acme: 2 left.", "Acme: 1 left."]


def test_a_run_has_values_of_its_own():
    assert first_lines("{{ shop }}", jinja={"values": {"shop": "<B&Q>"}}) == ["<B&Q>"]


def test_a_file_as_windows_saves_it(tmp_path):
    file = tmp_path / "host.md"
    file.write_bytes(b"\xef\xbb\xbf{% if shop %}\r\nAt {{ shop }}.\r\n{% endif %}\r\n")
    assert first_lines(file) == ["At Acme."]


@pytest.mark.parametrize("plugins", [[], [Jinja()]], ids=["one", "the app's and the agent's"])
def test_text_in_the_state_is_never_rendered(plugins):
    state = {"memory": ["{{ 6 * 7 }}"]}
    assert first_lines("{{ state.memory[0] }}", state=state, plugins=plugins) == ["{{ 6 * 7 }}"]


def test_text_from_a_function_or_another_hook_is_never_rendered():
    class Quote:
        order = -1000

        @hookimpl(tryfirst=True)
        def thena_prompt(self, prompt):
            return prompt + " {{ 6 * 7 }}"

    assert first_lines("{{ shop }}", plugins=[Quote()]) == ["Acme {{ 6 * 7 }}"]
    assert first_lines(lambda ctx: ctx.data, data="{{ 6 * 7 }}") == ["{{ 6 * 7 }}"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ shopp }}", "'shopp' is undefined. A template sees state, shop"),
        ("{{ state.task }}", "no attribute 'task'"),
        ("{{ data }}", "'data' is undefined"),
        ("Hello.\n{% if %}", "at line 2"),
        ("{{ state.__class__ }}", "unsafe"),
        ("{{ state.tasks.append('x') }}", "unsafe"),
        ("{{ state.tasks + 1 }}", "concatenate"),
    ],
)
def test_a_mistake_names_the_agent_and_the_cause(template, cause):
    with pytest.raises(ConfigError, match=f"'host'.*{cause}"):
        first_lines(template)
