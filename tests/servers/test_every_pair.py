"""A conversation begun on each wire goes on with each other, and its sealed data stays home.

The tiny model does not reason, so this needs stand-ins, and no real server.
"""

import json

import pytest
from kit import add, run

from thena_anthropic import Anthropic
from thena_core import Agent, State
from thena_http.testing import Server
from thena_ollama import Ollama
from thena_openai import OpenAI

CALL_ID, ARGUMENTS = "functions.add:0", {"a": 20, "b": 22}


def native(text, called):
    calls = [{"id": CALL_ID, "function": {"name": "add", "arguments": ARGUMENTS}}] * called
    return {"done": True, "message": {"content": text, "thinking": "SEALED", "tool_calls": calls}}


def chat(text, called):
    calls = [{"id": CALL_ID, "function": {"name": "add", "arguments": json.dumps(ARGUMENTS)}}]
    message = {"content": text, "reasoning_content": "SEALED", "tool_calls": calls * called}
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


def responses(text, called):
    sealed = {"type": "reasoning", "id": "SEALED", "summary": [], "encrypted_content": "SEALED"}
    said = {"type": "message", "id": "SEALED", "content": [{"type": "output_text", "text": text}]}
    call = {"type": "function_call", "call_id": CALL_ID, "name": "add", "arguments": ARGUMENTS}
    return {"status": "completed", "output": [sealed, said, *[call] * called]}


def messages(text, called):
    sealed = {"type": "thinking", "thinking": "SEALED", "signature": "SEALED"}
    call = {"type": "tool_use", "id": CALL_ID, "name": "add", "input": ARGUMENTS}
    content = [sealed, {"type": "text", "text": text}, *[call] * called]
    return {"content": content, "stop_reason": "end_turn"}


PROVIDERS = {
    native: lambda url: Ollama("m", base_url=url),
    chat: lambda url: OpenAI("m", base_url=url),
    responses: lambda url: OpenAI("m", base_url=url, api="responses"),
    messages: lambda url: Anthropic("m", base_url=url),
}


@pytest.mark.parametrize("second", PROVIDERS)
@pytest.mark.parametrize("first", PROVIDERS)
async def test_a_conversation_moves_without_its_sealed_data(first, second):
    # One address and one model name, so that only the wire tells them apart.
    async with Server(first("Adding.", True), first("Done.", False), second("Yes.", False)) as at:
        begun = await run(Agent("a", provider=PROVIDERS[first](at.url), tools=[add]), "Sum.")
        state = State.from_json(begun.state.to_json())
        helper = Agent("a", provider=PROVIDERS[second](at.url), tools=[add])
        assert (await run(helper, "Sure?", state=state)).output == "Yes."
    sent = json.dumps(at.bodies[2])
    places = [sent.index(said) for said in ("Sum.", "Adding.", '"42"', "Done.", "Sure?")]
    assert places == sorted(places)
    assert ("SEALED" in sent) == (first is second)
