import asyncio
import logging
import types

import attrs
import pytest
from kit import add, agent, plugin, reply, results, run, said

from thena_core import (
    Agent,
    ConfigError,
    Context,
    Message,
    ProviderError,
    Request,
    Resources,
    Thena,
    ToolError,
    ToolResult,
    Usage,
    Workflow,
    hookimpl,
)
from thena_core.testing import ScriptedProvider, tool_call


async def test_plugins_sort_by_order_then_tryfirst_then_scope_then_as_written():
    def appending(word, order=0, **marks):
        hook = hookimpl(**marks)(lambda prompt: f"{prompt} {word}")
        return types.SimpleNamespace(order=order, thena_prompt=hook)

    helper = agent("ok", plugins=[appending("last", trylast=True), appending("agent")])
    plugins = [
        appending("late", 5, tryfirst=True),
        appending("app1"),
        appending("app2"),
        plugin(thena_prompt=lambda: None),
        appending("first", tryfirst=True),
        appending("early", -5, trylast=True),
    ]
    async with Thena(helper, plugins=plugins) as app:
        await app.run("go", plugins=[appending("run")])
    assert (
        helper.provider.requests[0].messages[0].text == " early first agent run app1 app2 last late"
    )


async def test_the_prompt_hook_is_not_handed_stored_text_to_treat_as_a_template():
    helper = agent(
        "ok", instructions="a", plugins=[plugin(thena_prompt=lambda prompt: prompt.upper())]
    )
    await run(helper, state={"memory": ["tea"]})
    assert helper.provider.requests[0].messages[0].text == "A\n\n## Memory\n- tea"


async def test_the_tools_hook_decides_what_is_offered_and_what_can_run():
    def secret():
        raise AssertionError

    swap = plugin(thena_tools=lambda tools: [t for t in tools if t.name != "secret"] + [add])
    helper = agent([tool_call("secret"), tool_call("add", a=1, b=1)], "ok", tools=[secret])
    result = await run(helper, plugins=[swap])
    assert [tool.name for tool in helper.provider.requests[1].tools] == ["add"]
    assert [message.is_error for message in results(result.state)] == [True, False]


async def test_a_chat_hook_can_answer_in_place_and_that_is_not_usage():
    result = await run(agent(), plugins=[plugin(thena_chat=lambda: reply("cached"))])
    assert (result.output, result.usage.chat_calls) == ("cached", 0)


async def test_a_chat_hook_can_try_again_with_another_provider():
    async def fall_back(request, call_next):
        try:
            return await call_next(request)
        except ProviderError:
            spare = ScriptedProvider("spare", usage=Usage(input_tokens=4))
            return await call_next(attrs.evolve(request, provider=spare))

    result = await run(agent(ProviderError("down")), plugins=[plugin(thena_chat=fall_back)])
    assert (result.output, result.usage.chat_calls, result.usage.input_tokens) == ("spare", 2, 4)


async def test_a_guard_sees_the_arguments_that_will_really_run():
    seen = []

    async def double(call, call_next):
        return await call_next(
            attrs.evolve(call, arguments={**call.arguments, "a": call.arguments["a"] * 2})
        )

    async def guard(call, call_next):
        seen.append(call.arguments)
        if call.arguments["a"] > 10:
            raise ToolError("Too much.")
        return await call_next(call)

    calls = [tool_call("add", a="2", b=1.0), tool_call("add", a="6", b=1), tool_call("add", a="x")]
    helper = agent(calls, "ok", tools=[add], plugins=[plugin(thena_tool_call=double)])
    result = await run(helper, plugins=[plugin(thena_tool_call=guard)])
    assert seen == [{"a": 4, "b": 1}, {"a": 12, "b": 1}]
    assert [message.text for message in results(result.state)][:2] == ["5", "Too much."]
    assert result.usage.tool_calls == 1


async def test_a_tool_hook_gets_a_failure_as_a_result_and_may_replace_it():
    def fail():
        raise ValueError

    async def mend(call, call_next):
        return ToolResult(content=f"was {(await call_next(call)).content}")

    result = await run(
        agent(tool_call("fail"), "ok", tools=[fail]), plugins=[plugin(thena_tool_call=mend)]
    )
    assert results(result.state)[0].text == "was ValueError"


@pytest.mark.parametrize("hook", ["thena_chat", "thena_tool_call"])
async def test_an_around_hook_that_forgets_to_return_is_told_so(hook):
    async def forget(call_next):
        await call_next()

    with pytest.raises(ConfigError, match=f"{hook} hook returned a NoneType"):
        await run(
            agent(tool_call("add", a=1, b=1), tools=[add]), plugins=[plugin(**{hook: forget})]
        )


async def test_what_a_step_hook_returns_is_what_later_agents_read():
    async def edit(ctx, call_next):
        if ctx.node.name == "skipped":
            return "cached"
        output = await call_next()
        return "clean" if output == "dirty" else output

    reader = agent("ok", name="reader")
    flow = Workflow("flow", agent("dirty", name="edited"), agent(name="skipped"), reader)
    await run(flow, plugins=[plugin(thena_step=edit)])
    assert [text for _, text in said(reader.provider.requests[0])] == [
        "go",
        "[Output of edited]\nclean",
        "[Output of skipped]\ncached",
    ]


@pytest.mark.parametrize(
    "hook",
    [
        "thena_prompt",
        "thena_tools",
        "thena_response",
        "thena_step",
        "thena_chat",
        "thena_tool_call",
    ],
)
async def test_a_failing_hook_fails_the_run(hook):
    plugins = [plugin(**{hook: lambda: 1 / 0}), plugin(thena_error=lambda: "absorbed")]
    with pytest.raises(ZeroDivisionError):
        await run(agent(tool_call("add", a=1, b=1), "ok", tools=[add]), plugins=plugins)


@pytest.mark.parametrize("hook", ["thena_event", "thena_report"])
async def test_a_failing_observer_is_logged_and_changes_nothing(hook, caplog):
    heard = []
    plugins = [plugin(**{hook: lambda: 1 / 0}), plugin(**{hook: lambda: heard.append(1)})]
    assert (await run(agent("ok"), plugins=plugins)).output == "ok"
    assert heard
    assert f"A {hook} hook failed" in caplog.text


@pytest.mark.parametrize("hook", ["thena_event", "thena_report"])
async def test_logging_an_observers_failure_shows_nothing_of_the_run(hook, caplog):
    failing = agent(ProviderError("hunter2"))
    with pytest.raises(ProviderError):
        await run(failing, plugins=[plugin(**{hook: lambda: 1 / 0})])
    assert "ZeroDivisionError" in caplog.text
    assert "hunter2" not in caplog.text
    assert not [record for record in caplog.records if record.exc_info]


async def test_a_broken_log_handler_does_not_cost_the_result(monkeypatch):
    monkeypatch.setattr(logging.Logger, "handle", lambda *_: 1 / 0)
    assert (await run(agent("ok"), plugins=[plugin(thena_event=lambda: 1 / 0)])).output == "ok"


async def test_the_provider_hook_turns_a_string_into_a_provider():
    mine = plugin(
        thena_provider=lambda name, model: ScriptedProvider(model) if name == "mine" else None
    )
    assert (await run(Agent("a", provider="mine:qwen:7b"), plugins=[mine])).output == "qwen:7b"


async def test_an_agents_plugins_do_not_reach_its_sub_agents():
    expert = agent("ok", name="expert")
    own = plugin(thena_prompt=lambda: "for the lead")
    await run(
        agent(tool_call("expert", prompt="x"), "ok", tools=[expert.as_tool("")], plugins=[own])
    )
    assert said(expert.provider.requests[0]) == [("user", "x")]


class Misspelt:
    @hookimpl
    def thena_promt(self): ...


class Unmarked:
    def thena_prompt(self): ...


class Wrapper:
    @hookimpl(wrapper=True)
    def thena_prompt(self):
        return (yield)


async def async_event(event): ...


@pytest.mark.parametrize(
    ("bad", "fix"),
    [
        (Misspelt(), "Misspelt.thena_promt is not a hook. Did you mean 'thena_prompt'"),
        (plugin(thena_prompt=lambda promt: None), "Did you mean 'prompt'"),
        (plugin(thena_prompt=lambda promt="": None), "Did you mean 'prompt'"),
        (plugin(thena_prompt=lambda *, promt: None), "Did you mean 'prompt'"),
        (plugin(thena_prompt=lambda prompt="": None), "no default"),
        (plugin(thena_prompt=lambda *, prompt: None), "not keyword-only"),
        (plugin(thena_event=async_event), "plain def"),
        (plugin("first", thena_prompt=lambda: None), "make it a number"),
        (Unmarked(), "Put @hookimpl above it"),
        (Wrapper(), "await call_next"),
        (object(), "no @hookimpl method"),
        (Misspelt, r"Pass an instance: Misspelt\(\)"),
    ],
)
def test_a_wrong_plugin_is_refused_with_the_fix(bad, fix):
    with pytest.raises(ConfigError, match=fix):
        Thena(agent(), plugins=[bad])
    with pytest.raises(ConfigError, match=fix):
        Thena(Workflow("flow", agent(plugins=[bad])))


async def test_a_module_can_be_a_plugin():
    module = types.ModuleType("mine")
    module.thena_response = hookimpl(lambda response: response + "!")
    assert (await run(agent("ok"), plugins=[module])).output == "ok!"


@attrs.define(eq=False)
class Opened:
    label: str
    log: list

    async def __aenter__(self):
        self.log.append(f"+{self.label}")
        self.log.append(asyncio.current_task())
        return self

    async def __aexit__(self, *_):
        self.log.remove(asyncio.current_task())
        self.log.append(f"-{self.label}")

    @hookimpl
    def thena_prompt(self): ...


async def test_plugins_are_entered_and_left_in_one_task_a_runs_with_the_run_and_others_once():
    log = []
    of_app = Opened("app", log)
    async with Thena(
        agent("1", "2", plugins=[Opened("agent", log), of_app]), plugins=[of_app]
    ) as app:
        await app.run("go", plugins=[Opened("run", log), of_app])
        await app.run("go")
    assert log == ["+app", "+run", "+agent", "-run", "-agent", "-app"]


async def test_ctx_plugin_finds_the_nearest_and_local_lasts_for_one_run():
    async def which(ctx: Context):
        ctx.local("seen", list).append(ctx.plugin(Opened).label)
        return ctx.local("seen", list)

    async def step(ctx):
        with pytest.raises(ConfigError, match="No Unmarked plugin"):
            ctx.plugin(Unmarked)
        return await which(ctx)

    helper = agent(*[tool_call("which"), "ok"] * 2, tools=[which], plugins=[Opened("agent", [])])
    async with Thena(Workflow("flow", helper, step), plugins=[Opened("app", [])]) as app:
        assert (await app.run("go")).output == ["agent", "app"]
        assert (await app.run("go", plugins=[Opened("run", [])])).output == ["agent", "run"]


async def test_a_resource_is_opened_once_retried_after_a_failure_and_closed_last_first():
    log, attempts = [], []

    async def flaky():
        attempts.append(1)
        await resources.get("inner", lambda: Opened("inner", log))
        if len(attempts) == 1:
            raise OSError("not yet")
        return Opened("outer", log)

    async with Resources() as resources:
        with pytest.raises(OSError, match="not yet"):
            await resources.get("outer", flaky)
        first, second = await asyncio.gather(*(resources.get("outer", flaky) for _ in "ab"))
        assert first is second
        assert not (await resources.get("lock", asyncio.Lock)).locked()
    assert log == ["+inner", "+outer", "-outer", "-inner"]


async def test_ctx_chat_is_hooked_counted_and_streams_to_its_caller():
    deltas, hooked = [], []

    async def summarise(ctx: Context):
        request = Request(messages=[Message(role="user", content="short")], on_text=deltas.append)
        ctx.charge(Usage(tool_calls=5))
        return (await ctx.chat(request)).message.text

    async def spy(ctx, request, call_next):
        hooked.append(ctx.node.id)
        return await call_next(request)

    helper = agent(tool_call("summarise"), "summary", "ok", tools=[summarise])
    result = await run(helper, plugins=[plugin(thena_chat=spy)])
    assert hooked == ["agent/chat", "agent/summarise/chat", "agent/chat#2"]
    assert (deltas, result.usage.chat_calls, result.usage.tool_calls) == (["summary"], 3, 6)
