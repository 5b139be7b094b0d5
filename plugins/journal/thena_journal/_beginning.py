"""What a run is given: its prompt, its state and its answers."""

from __future__ import annotations

import time

import attrs

from thena_core import ConfigError, Context, ConversionError
from thena_journal._asked import comparable
from thena_journal._errors import mismatch
from thena_journal._record import Entry, Record
from thena_journal._values.codec import Codec


def beginning_of(ctx: Context, codec: Codec) -> Entry:
    try:
        state = codec.write(attrs.asdict(ctx.state, recurse=False))
        codec.write(ctx.answers)
        return {"attempt": time.time(), "prompt": codec.write(ctx.prompt), "state": state}
    except ConversionError as error:
        raise ConfigError(f"The journal cannot record the prompt or an answer: {error}.") from None


def check_beginning(ctx: Context, recorded: Entry, given: Entry) -> None:
    history, before = given["state"]["history"], recorded["state"]["history"]
    if ctx.prompt is None:  # The state may be that of the run's own earlier result.
        what, fits = "state", not history or history[: len(before)] == before
    elif comparable(given["prompt"]) != comparable(recorded["prompt"]):
        what, fits = "prompt", False
    else:
        has_state = len(history) > 1 or ctx.state.tasks or ctx.state.memory
        what, fits = "state", not has_state or given["state"] == recorded["state"]
    if not fits:
        raise mismatch(
            ctx.node.id,
            f"The run {ctx.run_id!r} began with another {what}. To resume it, leave the {what} "
            "out. To continue a conversation, pass its state to a run with a new run_id.",
        )


def check_answers(ctx: Context, record: Record, codec: Codec) -> None:
    for question, answer in ctx.answers.items():
        if question not in record.questions and question not in record.answers:
            raise ConfigError(
                f"The run {ctx.run_id!r} has not asked {question!r}. Use the id of one of "
                f"result.pending: {', '.join(sorted(record.questions - record.answers.keys()))}."
            )
        given = comparable(codec.write(answer))  # As text, in which `1` is not `True`.
        if question in record.answers and comparable(record.answers[question]) != given:
            if record.has_acted_on(question):
                raise ConfigError(f"{question!r} has another answer, which was acted on already.")
            del record.answers[question]


def restore_beginning(ctx: Context, record: Record, codec: Codec) -> None:
    assert record.beginning is not None
    try:
        prompt, state = codec.read([record.beginning["prompt"], record.beginning["state"]])
        answers = {question: codec.read(answer) for question, answer in record.answers.items()}
    except ConversionError as error:
        raise mismatch(
            ctx.node.id, f"The run {ctx.run_id!r} cannot be restored: {error}."
        ) from None
    ctx.restore(prompt=prompt)
    ctx.answers.update(answers)
    for name, value in state.items():
        setattr(ctx.state, name, value)
