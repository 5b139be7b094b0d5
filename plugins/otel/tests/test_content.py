import json

import pytest
from kit import add, agent, plugin, run

from thena_core import Image, ProviderError, Thena, ToolError
from thena_core.testing import tool_call

SECRET = "hunter2hunter2"


async def login(user: str, password: str) -> dict:
    if user == "nobody":
        raise ToolError(f"Refused CONTENT with password={password}")
    return {"said": "CONTENT", "password": password}


async def leaky_run(**options):
    calls = [
        tool_call("login", user="CONTENT", password=SECRET),
        tool_call("login", user="nobody", password=SECRET),
        tool_call("login", password=SECRET),
        tool_call(f"CONTENT password={SECRET}"),
    ]
    failure = ProviderError(f"CONTENT password={SECRET}")
    host = agent(calls, failure, tools=[login], instructions=f"CONTENT password={SECRET}")
    with pytest.raises(ProviderError):
        await run(host, f"CONTENT password={SECRET}", **options)


async def test_content_is_off_by_default_even_with_masking_off(sdk):
    await leaky_run(otel=sdk.option, redact=False)
    assert len(sdk.spans()) == 7
    assert "CONTENT" not in sdk.everything() and SECRET not in sdk.everything()


async def test_content_is_masked_in_attributes_and_descriptions(sdk):
    await leaky_run(otel=sdk.with_content)
    assert SECRET not in sdk.everything() and not any(span.events for span in sdk.spans())
    arguments = json.loads(sdk.spans("execute_tool")[0].attributes["gen_ai.tool.call.arguments"])
    assert arguments["user"] == "CONTENT" and "password" in arguments
    assert sdk.spans("invoke_agent")[0].status.description.startswith("CONTENT password=")


async def test_when_masking_fails_content_is_hidden(sdk):
    await leaky_run(otel=sdk.with_content, plugins=[plugin(thena_redact=lambda text: 1 / 0)])
    assert "CONTENT" not in sdk.everything() and "[hidden]" in sdk.everything()


async def test_messages_have_the_conventions_form(sdk):
    host = agent(tool_call("add", a=1, b=1), "Two.", tools=[add], instructions="Add.")
    await run(host, ["Sum?", Image(b"png")], otel=sdk.with_content)
    first, second = (span.attributes for span in sdk.spans("chat"))
    call_id = sdk.spans("execute_tool")[0].attributes["gen_ai.tool.call.id"]
    assert json.loads(first["gen_ai.system_instructions"]) == [{"type": "text", "content": "Add."}]
    asked = [{"type": "text", "content": text} for text in ("Sum?", "[image/png, 3 bytes]")]
    assert json.loads(first["gen_ai.input.messages"]) == [{"role": "user", "parts": asked}]
    call = {"type": "tool_call", "id": call_id, "name": "add", "arguments": {"a": 1, "b": 1}}
    assert json.loads(first["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [call], "finish_reason": "tool_call"}
    ]
    result = {"type": "tool_call_response", "id": call_id, "response": "2"}
    assert json.loads(second["gen_ai.input.messages"]) == [{"role": "tool", "parts": [result]}]
    assert "gen_ai.system_instructions" not in second and second["thena.earlier_messages"] == 2


async def test_each_message_is_shown_once_also_across_runs(sdk):
    state = None
    async with Thena(agent(*["Yes."] * 20), otel=sdk.with_content) as app:
        for _ in range(20):
            state = (await app.run("Again?", state=state)).state
    assert sdk.everything().count("Again?") == sdk.everything().count("Yes.") == 20


async def test_a_long_text_is_masked_before_it_is_cut(sdk):
    key = "ghp_" + "a1B2" * 9
    await run(agent("Ok."), "x " * 7990 + key + " x" * 500_000, otel=sdk.with_content)
    shown = sdk.spans("chat")[0].attributes["gen_ai.input.messages"]
    assert len(shown) < 17_000 and "more characters" in shown and "a1B2" not in shown
