"""The contract between the kernel and a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar

import attrs

from thena_core._types.messages import Message
from thena_core._types.resources import Resources
from thena_core._types.usage import Usage

T = TypeVar("T")

FinishReason = Literal["stop", "tool_calls", "length", "refusal", "content_filter"]


def _stop_sequences(stop: str | Sequence[str] | None) -> tuple[str, ...] | None:
    return None if stop is None else (stop,) if isinstance(stop, str) else tuple(stop)


@attrs.frozen(kw_only=True)
class Sampling:
    """How the model writes. What is unset is not sent; `extra` adds raw fields to the request."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    max_tokens: int | None = None
    stop: str | tuple[str, ...] | None = attrs.field(default=None, converter=_stop_sequences)
    context_size: int | None = None
    repeat_penalty: float | None = None
    extra: Mapping[str, Any] = attrs.field(factory=dict)

    def over(self, base: Sampling) -> Sampling:
        """These settings, with those of `base` where these are unset."""
        return Sampling(**base.chosen() | self.chosen(), extra={**base.extra, **self.extra})

    def chosen(self) -> dict[str, Any]:
        """The settings that are set, by name, without `extra`."""
        if self is NO_SAMPLING:
            return {}
        return {name: value for name in _SETTINGS if (value := getattr(self, name)) is not None}


_SETTINGS = [field.name for field in attrs.fields(Sampling) if field.name != "extra"]
NO_SAMPLING = Sampling()


@attrs.frozen(kw_only=True, slots=False)
class ToolSpec:
    """What the model is told about a tool."""

    name: str
    description: str
    schema: dict[str, Any]

    def translated(self, translate: Callable[[ToolSpec], T]) -> T:
        """`translate(self)`, remembered. Pass a module-level function. Runs share the result."""
        known: dict[Any, T] = self.__dict__.setdefault("_translations", {})
        return (
            known[translate] if translate in known else known.setdefault(translate, translate(self))
        )

    def __getstate__(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)


def ignore_retry(**notes: object) -> None:
    """A request that no run is watching has nobody to tell."""


def _live(**options: Any) -> Any:
    """A field that belongs to this process: it is not compared, shown or written as JSON."""
    return attrs.field(eq=False, repr=False, metadata={"live": True}, **options)


def _messages(messages: Sequence[Message]) -> tuple[Message, ...]:
    return tuple(messages)


def _specs(tools: Sequence[ToolSpec]) -> tuple[ToolSpec, ...]:
    return tuple(tools)


@attrs.frozen(kw_only=True, slots=False)
class Request:
    """One model call. `tool_choice` is `None`, `"required"`, `"none"` or a tool's name.

    A provider streams to `on_text` when that is set, and calls `on_retry(**notes)` before it
    starts over, so that listeners drop the text they have. The requests of one agent's task share
    `memo`, where a provider may keep what it has translated so far.
    """

    messages: tuple[Message, ...] = attrs.field(converter=_messages)
    tools: tuple[ToolSpec, ...] = attrs.field(default=(), converter=_specs)
    tool_choice: str | None = None
    sampling: Sampling = NO_SAMPLING
    output_schema: dict[str, Any] | None = None
    provider: Provider | None = _live(default=None)
    on_text: Callable[[str], None] | None = _live(default=None)
    on_retry: Callable[..., None] = _live(default=ignore_retry)
    resources: Resources = _live(factory=Resources)
    memo: dict[Any, Any] = _live(factory=dict)


@attrs.frozen(kw_only=True, slots=False)
class Reply:
    message: Message
    finish_reason: FinishReason = "stop"
    usage: Usage = Usage()
    model: str = ""


class Provider(Protocol):
    """Translates requests for one model. It may also have `sampling`, `price` and `embed`."""

    @property
    def name(self) -> str: ...

    @property
    def model(self) -> str: ...

    async def chat(self, request: Request) -> Reply: ...
