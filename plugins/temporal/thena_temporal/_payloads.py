"""What Temporal stores: plain JSON objects, which suit any data converter.

A user's value is JSON text inside them, as Temporal's converter would sort its keys.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from thena_core import ConfigError, Image, Message, State, convert, from_json, to_json

VERSION = 1
WORKFLOW, ACTIVITY, UPDATE = "ThenaRun", "thena_attempt", "answer"

# Temporal takes 2 MiB, and one payload can hold a pause together with its answers.
MAX_BYTES = 1_500_000
MAX_ANSWER_BYTES = 250_000


class Failure(TypedDict):
    """`kinds` names the exception's class and then its bases. `fields` are its safe attributes."""

    kinds: list[str]
    message: str
    frames: NotRequired[str]
    fields: NotRequired[dict[str, Any]]


class Question(TypedDict):
    id: str
    pending: str


class Outcome(TypedDict):
    """How an attempt ended. `status` is a result's, or `"moved"`, or `"rejected"`."""

    version: int
    status: str
    reason: str | None
    usage: NotRequired[str]
    output: NotRequired[str]
    state: NotRequired[str]
    left_out: NotRequired[str]  # Why there is no state.
    questions: NotRequired[list[Question]]
    rejected: NotRequired[list[str]]
    failure: NotRequired[Failure]
    answered: NotRequired[list[list[str]]]


class Job(TypedDict):
    """One stretch of a run, from a start, a pause or a hand-over to the next."""

    version: int
    app: str
    run_id: str
    data_ref: str | int | None
    with_state: bool
    max_attempts: int
    heartbeat_timeout: float
    digest: str
    given: dict[str, str]  # Empty after a pause, as the journal then has it.
    pause: Outcome | None
    waiting: bool
    answers: dict[str, str]  # Those that the journal may not have yet.
    answered: list[list[str]]  # The latest, each as its id and its digest.


def other_version(payload: Mapping[str, Any]) -> str | None:
    """What to say if this package cannot read the payload."""
    if payload.get("version") == VERSION:
        return None
    return (
        f"This run has format version {payload.get('version')!r}, and this thena-temporal reads "
        f"version {VERSION}. Use the same release for clients and workers."
    )


def ended(status: str, reason: str | None) -> Outcome:
    return Outcome(version=VERSION, status=status, reason=reason)


def failed(kind: str, message: str) -> Outcome:
    """For a message of our own, which needs no masking."""
    return {**ended("failed", kind), "failure": Failure(kinds=[kind], message=message)}


def size(payload: object) -> int:
    return len(json.dumps(payload))


def digest(*texts: str) -> str:
    """Of JSON texts, whatever the order of their keys."""
    canonical = json.dumps(list(map(json.loads, texts)), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:24]


def write_given(prompt: object, state: State | Mapping[str, Any] | None) -> dict[str, str]:
    if isinstance(prompt, bytes):
        raise ConfigError("A prompt cannot be bytes. Decode it, or wrap it in Image(data).")
    parts = prompt if isinstance(prompt, list | tuple) else [prompt]
    if any(isinstance(part, Image) for part in parts):
        content = tuple(part if isinstance(part, str | Image) else to_json(part) for part in parts)
        given = {"message": to_json(Message(role="user", content=content))}
    else:
        given = {"prompt": to_json(prompt)}
    if state is not None:
        state = state if isinstance(state, State) else convert(state, State, "state")
        given["state"] = state.to_json()
    return given


def read_given(given: Mapping[str, str]) -> tuple[object, State | None]:
    prompt: object = json.loads(given.get("prompt", "null"))
    if "message" in given:
        parts = list(from_json(given["message"], Message).content)
        prompt = parts if len(parts) > 1 else parts[0]
    return prompt, State.from_json(given["state"]) if "state" in given else None
