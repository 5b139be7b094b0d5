"""Keeps a conversation right while a run in it waits for a decision, and the customer talks on."""

from hashlib import sha256
from typing import Any, TypedDict

from thena_core import Message, Result, State


class Refund(TypedDict):
    number: str
    run: str
    question: str
    begin: int  # The run's own messages are history[begin:end] of the run's state.
    end: int


def waiting(conversation: State) -> dict[str, Refund]:
    """By id. They are part of the conversation, so that one statement saves both."""
    return dict(conversation.extras.get("refunds", {}))


def fill_in(conversation: State, resumed: State, refund: Refund) -> None:
    """The calls that waited get their results, in place of "not run"."""
    own = resumed.history[refund["begin"] : refund["end"]]
    results = {each.call_id: each for each in own if each.call_id}
    conversation.history[:] = [
        results.get(each.call_id or "", each) for each in conversation.history
    ]


def note_refunds(conversation: State, result: Result[Any], begin: int) -> None:
    """List what the run now waits for, in place of what it waited for before."""
    before = waiting(conversation)
    refunds = {id: each for id, each in before.items() if each["run"] != result.run_id}
    for pending in result.pending:
        id = sha256(f"{result.run_id} {pending.id}".encode()).hexdigest()[:16]
        number, end = (pending.arguments or {})["number"], len(result.state.history)
        refunds[id] = Refund(
            number=number, run=result.run_id, question=pending.id, begin=begin, end=end
        )
        if id not in before:
            notice = f"Our staff will decide on the refund of order {number}."
            conversation.history.append(Message(role="assistant", content=notice, author="support"))
    conversation.extras["refunds"] = refunds
