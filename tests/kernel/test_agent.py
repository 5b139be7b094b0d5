import asyncio
from pathlib import Path

import attrs
import pytest
from kit import add, agent, assert_paired, plugin, reply, results, run, said

from thena_core import (
    Agent,
    ConfigError,
    Image,
    IncompleteReplyError,
    LimitError,
    Message,
    Price,
    ProviderError,
    Sampling,
    State,
    Thena,
    ToolCall,
    Usage,
    Workflow,
    parallel,
)
from thena_core.testing import ScriptedProvider, tool_call


async def test_calls_tools_until_the_model_answers():
    helper = agent(tool_call("add", a=1, b=2), "It is 3.", tools=[add], instructions="Be {brief}.")
    result = await run(helper, "1 + 2?")
    assert (result.status, result.output) == ("done", "It is 3.")
    assert (result.usage.chat_calls, result.usage.tool_calls) == (2, 1)
    assert said(helper.provider.requests[1]) == [
        ("system", "Be {brief}."),
        ("user", "1 + 2?"),
        ("assistant", ""),
        ("tool", "3"),
    ]


async def test_is_immutable_and_can_be_varied():
    first = agent("one", tools=[add])
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        first.max_turns = 3
    second = attrs.evolve(first, name="second", provider=ScriptedProvider("two"))
    assert (await run(second)).output == "two"
    assert [tool.name for tool in second.provider.requests[0].tools] == ["add"]


async def test_overlapping_runs_share_nothing():
    async def echo(request):
        await asyncio.sleep(0)
        return " ".join(message.text for message in request.messages)

    async with Thena(agent(*[echo] * 50)) as app:
        done = await asyncio.gather(*(app.run(f"p{number}") for number in range(50)))
    assert [result.output for result in done] == [f"p{number}" for number in range(50)]


@pytest.mark.parametrize(
    "saved",
    [b"Be\nbrief \xc3\xa9\n", b"\xef\xbb\xbfBe\r\nbrief \xc3\xa9\r\n", b"Be\rbrief \xc3\xa9\r"],
)
async def test_an_instructions_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "a.md").write_bytes(saved)
    helper = agent("ok", instructions=tmp_path / "a.md")
    await run(helper)
    assert helper.provider.requests[0].messages[0].content == "Be\nbrief é\n"


async def test_an_instructions_file_is_read_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.md").write_text("one")
    helper = agent("ok", "ok", instructions=Path("a.md"))
    await run(helper)
    Path("a.md").write_text("two")
    monkeypatch.chdir("/")
    await run(helper)
    assert [request.messages[0].content for request in helper.provider.requests] == ["one", "two"]


def test_an_empty_instructions_file_is_refused(tmp_path):
    (tmp_path / "a.md").write_text("\n")
    with pytest.raises(ConfigError, match="is empty"):
        agent(instructions=tmp_path / "a.md")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_an_instructions_file_in_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "a.md").write_text("café", encoding=encoding)
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        agent(instructions=tmp_path / "a.md")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"instructions": Path("nowhere.md")}, "nowhere.md"),
        ({"instructions": "prompts/helper.md"}, "pass Path"),
        ({"instructions": "/my prompts/helper.MD"}, "pass Path"),
        ({"instructions": 5}, "must be text"),
        ({"tools": [add, add]}, "Two tools"),
        ({"tools": add}, "takes a list"),
        ({"tools": [agent()]}, "as_tool"),
        ({"max_turns": 0}, "max_turns"),
        ({"output": Thena}, "no schema"),
        ({"provider": "qwen3"}, "plugin:model"),
        ({"provider": ScriptedProvider}, "Got ScriptedProvider"),
    ],
)
def test_mistakes_are_errors_at_once(options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Agent("agent", **{"provider": ScriptedProvider(), **options})


async def test_prose_that_ends_in_a_file_name_is_a_prompt():
    assert (await run(agent("ok", instructions="Summarise README.md"))).output == "ok"


async def test_instructions_tasks_and_memory_make_the_system_message():
    helper = agent("ok", instructions=lambda ctx: f"Serve {ctx.data}.")
    await run(helper, data="Ada", state={"tasks": ["a\n## b"], "memory": ["likes tea"]})
    assert helper.provider.requests[0].messages[0].content == (
        "Serve Ada.\n\n## Tasks\n- a\n  ## b\n\n## Memory\n- likes tea"
    )


async def test_a_provider_function_is_called_once_a_run():
    asked = []

    async def choose(ctx):
        asked.append(ctx.data)
        await asyncio.sleep(0)
        return ScriptedProvider("a", "b", "c")

    helper = Agent("agent", provider=choose)
    async with Thena(Workflow("flow", parallel(helper, helper), helper)) as app:
        assert (await app.run("go", data=1)).output == "c"
        await app.run("go", data=2)
    assert asked == [1, 2]


async def test_a_runs_provider_replaces_every_agents():
    flow = Workflow("flow", Agent("a", provider="nowhere:x"), Agent("b", provider="nowhere:y"))
    assert (await run(flow, provider=ScriptedProvider("1", "2"))).output == "2"


async def test_tool_choice_holds_until_a_tool_is_called():
    helper = agent("no", tool_call("add", a=1, b=1), "2", tools=[add], tool_choice="add")
    assert (await run(helper)).output == "2"
    assert [request.tool_choice for request in helper.provider.requests] == ["add", "add", None]
    assert helper.provider.requests[1].messages[-1].text == "Call the tool add before you answer."


async def test_tool_choice_must_name_a_tool():
    with pytest.raises(ConfigError, match="Did you mean 'add'"):
        await run(agent(tools=[add], tool_choice="ad"))


async def test_max_turns_ends_with_a_state_that_can_be_continued():
    with pytest.raises(LimitError, match="max_turns=2") as caught:
        await run(agent(*[tool_call("add", a=1, b=1)] * 2, tools=[add], max_turns=2))
    assert caught.value.result.status == "failed"
    assert len(results(caught.value.result.state)) == 2
    assert_paired(caught.value.result.state.history)


async def test_max_fails_counts_only_turns_in_a_row_where_everything_failed():
    bad, good = tool_call("add"), tool_call("add", a=1, b=1)
    assert (await run(agent(bad, [bad, good], bad, "ok", tools=[add], max_fails=2))).output == "ok"
    with pytest.raises(LimitError, match="max_fails=2.*a: missing"):
        await run(agent(bad, bad, tools=[add], max_fails=2))


@pytest.mark.parametrize("empty", ["", " \n", "<think>only thought</think>"])
async def test_an_empty_reply_is_never_the_answer(empty):
    helper = agent(empty, "real")
    assert (await run(helper)).output == "real"
    assert [role for role, _ in said(helper.provider.requests[1])] == ["user", "user"]
    with pytest.raises(LimitError, match="empty"):
        await run(agent(*[empty] * 5))


@pytest.mark.parametrize(
    ("reason", "named"),
    [("length", "max_tokens"), ("refusal", "refusal.*half"), ("content_filter", "filter")],
)
async def test_half_an_answer_is_an_error(reason, named):
    with pytest.raises(IncompleteReplyError, match=named) as caught:
        await run(agent(reply("half", finish_reason=reason)))
    assert caught.value.reply.message.text == "half"


async def test_the_call_that_met_the_token_cap_is_not_run():
    cut = reply("", tool_call("add", a=1, b=1), tool_call("add", a=1, b=2), finish_reason="length")
    result = await run(agent(cut, "ok", tools=[add]))
    whole, refused = results(result.state)
    assert whole.text == "2"
    assert refused.is_error
    assert "max_tokens" in refused.text
    assert result.usage.tool_calls == 1


async def test_every_call_gets_an_id_of_its_own_across_turns_and_runs():
    same = ToolCall(id="call_0", name="add", arguments={"a": 1, "b": 1})
    script = [[same, same, tool_call("add", a=1, b=1)], same, "ok"]
    async with Thena(agent(*script * 2, tools=[add])) as app:
        state = (await app.run("go", state=(await app.run("go")).state)).state
    ids = [message.call_id for message in results(state)]
    assert ids[0] == "call_0"
    assert len(set(ids)) == 8
    assert all(ids)
    assert_paired(state.history)


async def test_a_history_trimmed_anywhere_is_sent_with_calls_and_results_together():
    both = [tool_call("add", a=1, b=1)] * 2
    history = (await run(agent(both, both, "ok", tools=[add]))).state.history
    for start in range(len(history)):
        for end in range(start, len(history) + 1):
            helper = agent("ok")
            await run(helper, None, state=State(history[start:end]))
            assert_paired(helper.provider.requests[0].messages)
            assert helper.provider.requests[0].messages[-1].role != "assistant"


async def test_sampling_is_the_agents_over_the_providers():
    provider = ScriptedProvider("ok", sampling=Sampling(temperature=1, seed=7, extra={"a": 1}))
    await run(Agent("a", provider=provider, sampling={"temperature": 0, "extra": {"b": 2}}))
    assert provider.requests[0].sampling == Sampling(temperature=0, seed=7, extra={"a": 1, "b": 2})


async def test_price_is_applied_to_each_kind_of_token():
    usage = Usage(input_tokens=1000, cached_tokens=400, cache_write_tokens=50, output_tokens=100)
    price = Price(input=2, output=10, cached_input=1, cache_write=3)
    result = await run(Agent("a", provider=ScriptedProvider("ok", usage=usage, price=price)))
    assert result.usage.cost_usd == pytest.approx((550 * 2 + 400 + 150 + 1000) / 1e6)
    assert Price(input=2, output=10).cost(usage) == pytest.approx((2000 + 1000) / 1e6)


async def test_what_is_not_reported_is_unknown_and_not_zero():
    known = reply("a", usage=Usage(input_tokens=5, output_tokens=1))
    assert (await run(agent(known))).usage == Usage(chat_calls=1, input_tokens=5, output_tokens=1)
    result = await run(Workflow("flow", agent(known), agent("b", name="other")))
    assert result.usage == Usage(chat_calls=2)
    assert Usage() + Usage(chat_calls=1, input_tokens=3) == Usage(chat_calls=1, input_tokens=3)


async def test_images_reach_the_model_from_the_prompt_and_from_tools(tmp_path):
    (tmp_path / "cat.JPG").write_bytes(b"cat")
    cat, dog = Image.from_file(tmp_path / "cat.JPG"), Image(b"dog")

    async def camera() -> Image:
        return dog

    helper = agent(tool_call("camera"), "ok", tools=[camera])
    await run(helper, ["What is this?", cat])
    prompt, _, result = helper.provider.requests[1].messages
    assert prompt.content == ("What is this?", Image(b"cat", "image/jpeg"))
    assert result.images == [dog]


async def test_an_error_hook_can_answer_for_a_failed_agent():
    sorry = plugin(thena_error=lambda error: f"sorry: {error}")
    result = await run(agent(ProviderError("down")), plugins=[sorry])
    assert result.output == "sorry: down"
    assert result.state.history[-1] == Message(
        role="assistant", content="sorry: down", author="agent"
    )


async def test_the_script_complains_of_a_call_too_many():
    with pytest.raises(ConfigError, match="no reply left for model call 2"):
        await run(agent(tool_call("add", a=1, b=1), tools=[add]))
