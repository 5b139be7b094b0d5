import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import agent, assert_paired, plugin, results, run, said

from thena_core import (
    Agent,
    ConfigError,
    Image,
    Message,
    State,
    Thena,
    ToolCall,
    Workflow,
    parallel,
)
from thena_core.testing import ScriptedProvider, tool_call
from thena_window import Window, _tokens

NOTICE = "older messages of this conversation are left out"


async def read(size: int = 20) -> str:
    return ("start " + "word " * size)[: size - 4] + " end"


def reader(*turns, **options):
    """Each turn is the size of a result, or a list of sizes."""
    sizes = [each if isinstance(each, list) else [each] for each in turns]
    calls = [[tool_call("read", size=size) for size in turn] for turn in sizes]
    return agent(*calls, "Done.", tools=[read], instructions="Be brief.", max_turns=999, **options)


def tokens(request):
    return sum(map(_tokens.in_message, request.messages)) + sum(map(_tokens.in_tool, request.tools))


async def sent(history, **window):
    """The request of an agent that is first seen at the end of `history`."""
    one = reader()
    await run(one, None, state=State(list(history)), plugins=[Window(**window)])
    return one.provider.requests[0]


def conversation(turns):
    """An empty turn is an answer and a new request."""
    history = [Message(role="user", content="Request 0.")]
    for number, sizes in enumerate(turns, 1):
        calls = [ToolCall(id=f"{number}-{at}", name="read") for at in range(len(sizes))]
        history.append(Message(role="assistant", content=f"Turn {number}.", tool_calls=calls))
        for call, size in zip(calls, sizes, strict=True):
            history.append(Message(role="tool", call_id=call.id, content="x" * size))
        if not sizes:
            history.append(Message(role="user", content=f"Request {number}."))
    return history


TURNS = st.lists(st.lists(st.integers(1, 3000), max_size=4), min_size=3, max_size=14)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(turns=TURNS)
async def test_for_every_n_calls_keep_their_results_and_the_task_stays(turns):
    history = conversation(turns)
    newest = [each for each in history if each.role == "user"][-1]
    least = 3 + len(turns[-1]) + bool(turns[-1])
    async with Thena(reader(), plugins=[]) as app:
        for most in range(1, len(history) + 3):
            model = ScriptedProvider("Done.")
            await app.run(state=State(history), provider=model, window={"max_messages": most})
            messages = model.requests[0].messages
            assert_paired(messages)
            assert len(messages) <= max(most, least)
            assert messages[0].text == "Be brief." and messages[-1] is history[-1]
            assert newest in messages
            notices = [each.text for each in messages if NOTICE in each.text]
            missing = len(history) + 1 + len(notices) - len(messages)
            assert [text.split()[0] for text in notices] == [f"[{missing}"] * bool(missing)
            assert bool(missing) == (most <= len(history))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(turns=TURNS, most=st.integers(600, 4000), slots=st.none() | st.integers(8, 30))
async def test_each_turn_fits_and_is_what_a_fresh_window_would_send(turns, most, slots):
    one, bounds = reader(*filter(None, turns)), {"max_tokens": most, "max_messages": slots}
    history = (await run(one, window=bounds)).state.history
    ends = [at for at, each in enumerate(history) if each.role == "assistant"]
    for end, request in zip(ends, one.provider.requests, strict=True):
        assert_paired(request.messages)
        assert tokens(request) <= most and len(request.messages) <= (slots or 999)
        assert (await sent(history[:end], **bounds)).messages == request.messages


async def test_the_stored_history_stays_whole():
    turns = [3000] * 20
    cut = await run(reader(*turns), window={"max_messages": 8, "max_tool_chars": 100})
    assert cut.state == (await run(reader(*turns))).state


async def test_a_request_that_fits_is_passed_on_as_it_is():
    seen = []
    look = {"thena_chat": lambda request, call_next: seen.append(request) or call_next(request)}
    await run(reader(), plugins=[plugin(**look), Window(max_tokens=500), plugin(60, **look)])
    assert seen[0] is seen[1]


async def test_a_long_result_keeps_its_start_and_end_and_says_what_is_missing():
    one = reader(5000, 200)
    await run(one, "long " * 100, window={"max_tool_chars": 200})
    _, task, _, long, _, short = one.provider.requests[-1].messages
    start, mark, end = long.text.split("\n")
    assert start.startswith("start") and end.endswith("end") and len(long.text) <= 200
    assert mark == f"[{5000 - len(start + end)} characters cut]"
    assert (len(task.text), short.text) == (500, await read(200))
    assert long is one.provider.requests[-2].messages[-1]


async def test_the_newest_request_stays_and_the_first_is_marked_as_background():
    history = conversation([[9], [], [9], [], *[[9]] * 20])
    _, first, notice, newest, *_ = (await sent(history, max_messages=14)).messages
    assert (first.text, newest.text) == ("Request 0.", "Request 4.")
    assert "only as background" in notice.text


async def test_an_agent_in_a_workflow_keeps_the_request_and_what_it_was_handed():
    last = reader(*[20] * 20)
    drafts = parallel(agent("Draft A.", name="a"), agent("Draft B.", name="b"))
    await run(Workflow("flow", drafts, last), "Write.", window={"max_messages": 14})
    texts = [text for _, text in said(last.provider.requests[-1])]
    assert texts[1] == "Write." and NOTICE in texts[2]
    assert texts[3:5] == ["[Output of a]\nDraft A.", "[Output of b]\nDraft B."]


async def test_a_reminder_does_not_take_the_place_of_the_request():
    one = agent("", *[tool_call("read")] * 9, "Done.", tools=[read])
    await run(one, "The task.", window={"max_messages": 4})
    assert one.provider.requests[-1].messages[0].text == "The task."


async def test_huge_results_share_the_room_and_small_ones_stay_whole():
    one = reader([500_000, 100, 80_000], 20)
    result = await run(one, window={"max_tokens": 2000})
    request = one.provider.requests[1]
    huge, small, large = (each.text for each in request.messages[-3:])
    assert 1700 < tokens(request) <= 2000 and small == await read(100)
    assert "characters cut" in huge and "characters cut" in large
    assert len(results(result.state)[0].text) == 500_000


async def test_images_that_cannot_fit_are_cut_and_counted():
    def look() -> list:
        return ["Pages:", *[Image(b"png")] * 5]

    one = agent(tool_call("look"), "Done.", tools=[look])
    await run(one, window={"max_tokens": 4000})
    result = one.provider.requests[1].messages[-1]
    assert (result.text, len(result.images)) == ("[3 images cut]\nPages:", 2)


async def test_a_prompt_over_the_bound_goes_whole_with_room_to_work():
    one, notes, prompt = reader(*[100] * 30), {}, "word " * 5000
    watch = plugin(thena_event=lambda event: notes.update(event.notes))
    assert (await run(one, prompt, plugins=[watch], window={"max_tokens": 2000})).output == "Done."
    last = one.provider.requests[-1]
    assert last.messages[1].text == prompt and 10 < len(last.messages) < 40
    assert notes["over_max_tokens"] > 6000


async def test_more_calls_at_once_than_the_bound_all_go():
    one, notes = reader(20, [20] * 12), {}
    watch = plugin(thena_event=lambda event: notes.update(event.notes))
    await run(one, plugins=[watch], window={"max_messages": 6})
    assert_paired(one.provider.requests[-1].messages)
    assert notes["over_max_messages"] == len(one.provider.requests[-1].messages) == 16


async def test_an_agents_window_replaces_the_apps():
    one = reader(*[20] * 10, plugins=[Window(max_messages=100)])
    await run(one, window={"max_messages": 6})
    assert len(one.provider.requests[-1].messages) == 22


def cacheable(requests):
    """Of all the tokens sent, the share that repeats the start of the request before."""
    repeated = 0
    for before, request in pairwise(requests):
        for old, new in zip(before.messages, request.messages, strict=False):
            if old != new:
                break
            repeated += _tokens.in_message(new)
    return repeated / sum(_tokens.in_message(m) for each in requests[1:] for m in each.messages)


@pytest.mark.parametrize("bound", [{"max_messages": 100}, {"max_tokens": 20_000}])
async def test_the_cut_seldom_moves_in_one_run(bound):
    one = reader(*random.Random(1).choices(range(100, 2000), k=300))
    await run(one, window=bound)
    requests = one.provider.requests
    print(f"{bound}: {cacheable(requests):.0%}")
    assert cacheable(requests) > 0.9
    for before, request in pairwise(each.messages for each in requests):
        if request[: len(before)] == before:
            assert list(map(id, before)) == list(map(id, request[: len(before)]))


@pytest.mark.parametrize("bound", [{"max_messages": 100}, {"max_tokens": 20_000}])
async def test_the_cut_seldom_moves_across_the_runs_of_a_stored_conversation(bound):
    sizes, state = random.Random(2), State()
    model = ScriptedProvider(*["word " * sizes.randrange(20, 400) for _ in range(300)])
    async with Thena(Agent("host", provider=model), window=bound) as app:
        for _ in range(300):
            state = (await app.run("word " * sizes.randrange(2, 60), state=state)).state
    print(f"{bound}: {cacheable(model.requests):.0%}")
    assert cacheable(model.requests) > 0.9


async def test_a_turn_measures_only_what_is_new_or_could_be_sent(monkeypatch):
    measured, measure = [], _tokens.in_message
    monkeypatch.setattr(_tokens, "in_message", lambda each: measured.append(each) or measure(each))
    state = State(conversation([[400]] * 2000))
    await run(reader(*[400] * 50), None, state=state, window={"max_tokens": 2000})
    assert len(measured) < 150


async def test_what_observers_get_does_not_grow_as_a_square():
    async with Thena(reader(*[20] * 200), window={"max_messages": 40}) as app:
        contents = [event.content async for event in app.start("go").events()]
    shown = sum(len(each.get("messages", ())) for each in contents if isinstance(each, dict))
    assert shown < 4 * 400


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (True, "needs a bound"),
        ({"max_tool_chars": 9, "summarize": True}, "needs a bound"),
        ({"max_messages": 0}, "max_messages must be a whole number"),
        ({"max_tokens": 500, "summarize": True}, "1000 or more"),
        ({"max_tokens": 5000, "summarize": "yes"}, "plugin:model"),
    ],
)
def test_a_wrong_option_is_refused_at_once(written, said):
    with pytest.raises(ConfigError, match=said):
        Thena(reader(), window=written)
