import asyncio
import time

import attrs
import pytest

from thena_cache import Cache
from thena_core import (
    Agent,
    ConfigError,
    Image,
    Message,
    Reply,
    Request,
    Sampling,
    Thena,
    ToolCall,
    ToolSpec,
    Usage,
)
from thena_core.testing import ScriptedProvider, tool_call


def app_for(*replies, cache=True, **options):
    model = ScriptedProvider(*replies, usage=Usage(input_tokens=7, output_tokens=3))
    return Thena(Agent("host", provider=model, **options), cache=cache)


@attrs.frozen(eq=False)
class Server:
    name = "server"
    model: str = "big"
    base_url: str = "a"
    headers: dict = attrs.Factory(dict)

    async def chat(self, request):
        return Reply(message=Message(role="assistant", content="Hello."))


def test_a_repeated_call_is_free():
    with app_for("Paris.") as app:
        first, second = app.run_sync("France?"), app.run_sync("France?")
    assert second.state == first.state
    assert (first.usage.chat_calls, first.usage.input_tokens) == (1, 7)
    assert (second.usage.chat_calls, second.usage.input_tokens) == (0, 0)


def test_a_hit_is_streamed_and_noted():
    async def listen():
        async with app_for("Paris.") as app:
            await app.run("France?")
            run = app.start("France?", redact=False)
            return [text async for text in run.text()], [e.notes async for e in run.events()]

    texts, notes = asyncio.run(listen())
    assert texts == ["Paris."]
    assert {"cache": "hit"} in notes


def test_tools_run_again_and_a_new_result_is_a_new_request():
    prices = [5, 5, 6]

    def price() -> int:
        return prices.pop(0)

    with app_for(tool_call("price"), "Five.", "Six.", tools=[price]) as app:
        assert [app.run_sync("How much?").output for _ in range(3)] == ["Five.", "Five.", "Six."]


def test_half_an_emoji_in_a_call_is_kept_as_it_is():
    def size(text: str) -> int:
        return len(text)

    with app_for(tool_call("size", text="\ud83d"), "One.", tools=[size]) as app:
        assert app.run_sync("How long?").state == app.run_sync("How long?").state


def test_a_call_that_is_replayed_within_a_run_gets_an_id_of_its_own():
    def price() -> int:
        return 5

    model = ScriptedProvider(ToolCall(id="a", name="price"), "Five.", "Five.")
    clerk = Agent("clerk", provider=model, tools=[price])

    async def twice(ctx):
        return await ctx.map(clerk, ["How much?"] * 2, limit=1)

    with Thena(twice, cache=True) as app:
        assert app.run_sync().output == ["Five.", "Five."]
    assert len({request.messages[-1].call_id for request in model.requests[1:]}) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"messages": [Message(role="user", content=["Hi.", Image(b"png")])]},
        {"sampling": Sampling(seed=1)},
        {"tools": [ToolSpec(name="price", description="", schema={})]},
        {"output_schema": {"type": "object"}},
        {"provider": Server(model="small")},
        {"provider": Server(base_url="b")},
        {"provider": Server(headers={"authorization": "other"})},
    ],
    ids=str,
)
def test_whatever_can_change_a_reply_is_in_the_key(change):
    async def calls(ctx):
        counts = []
        for each in ({}, {"provider": Server()}, change):
            await ctx.chat(attrs.evolve(plain, **each))
            counts.append(ctx.usage.chat_calls)
        return counts

    plain = Request(messages=[Message(role="user", content="Hi.")], provider=Server())
    with Thena(calls, cache=True) as app:
        assert app.run_sync().output == [1, 1, 2]


def test_a_provider_with_unknown_settings_equals_only_itself():
    with app_for("Mine.") as app:
        app.run_sync("Whose?")
        assert app.run_sync("Whose?", provider=ScriptedProvider("Yours.")).output == "Yours."


def test_tenants_share_nothing():
    with app_for("A.", "B.", cache={"scope": lambda ctx: ctx.data}) as app:
        assert [app.run_sync("Hi.", data=name).output for name in "abab"] == ["A.", "B."] * 2


def test_a_run_with_data_needs_a_scope():
    with app_for() as app, pytest.raises(ConfigError, match="scope="):
        app.run_sync("Hi.", data="acme")


@pytest.mark.parametrize(
    ("content", "calls", "finish_reason"),
    [
        ("Par", [], "length"),
        ("No.", [], "refusal"),
        (" ", [], "stop"),
        ("", [ToolCall.parse(id="a", name="price", arguments='{"item')], "tool_calls"),
    ],
)
def test_a_bad_reply_is_not_kept(content, calls, finish_reason):
    message = Message(role="assistant", content=content, tool_calls=calls)
    model = ScriptedProvider(Reply(message=message, finish_reason=finish_reason), "Paris.")

    async def twice(ctx):
        request = Request(messages=[Message(role="user", content="France?")], provider=model)
        await ctx.chat(request)
        return (await ctx.chat(request)).message.text

    with Thena(twice, cache=True) as app:
        assert app.run_sync().output == "Paris."


def test_the_least_recently_used_reply_leaves_first():
    with app_for(*["x" * 4000] * 4, "x" * 20_000, cache={"max_bytes": 10_000}) as app:
        calls = [app.run_sync(prompt).usage.chat_calls for prompt in "abacabzab"]
    assert calls == [1, 1, 0, 1, 0, 1, 1, 0, 0]


def test_an_old_reply_is_asked_for_again():
    with app_for("Old.", "New.") as app:
        app.run_sync("News?")
        time.sleep(0.05)
        assert app.run_sync("News?", cache={"max_age": 0.01}).output == "New."
        assert app.run_sync("News?").output == "New."


def test_the_nearest_cache_decides():
    with app_for("A.", "B.", plugins=[Cache(scope=lambda ctx: ctx.data)]) as app:
        assert [app.run_sync("Hi.", data=name).output for name in "aba"] == ["A.", "B.", "A."]
