"""The provider."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import attrs

from thena_anthropic._price import with_cache_rates
from thena_anthropic._reply import ReplyReader
from thena_anthropic._request import SAMPLING, Dialect, messages_body, own_turn
from thena_anthropic._schema import Json
from thena_core import ConfigError, ProviderError, Reply, Request
from thena_http import Expendable, HttpError, HttpProvider, past_stale_reasoning

_ANTHROPIC = "api.anthropic.com"
_MIN_BUDGET = 1024
_MAX_PAUSES = 10
_CACHE_MARKS: dict[object, Json | None] = {
    False: None,
    True: {"type": "ephemeral"},
    "5m": {"type": "ephemeral"},
    "1h": {"type": "ephemeral", "ttl": "1h"},
}


def _without_format(config: Json) -> Json:
    rest = {name: value for name, value in config.items() if name != "format"}
    return {"output_config": rest} if rest else {}


# What a model takes changes with each release, so the service is left to say it. The agent itself
# sends back an answer that comes before a required call, or that does not fit its type.
_STALE_THINKING = re.compile(r"Invalid `?(signature|data)`? in|thinking.* cannot be modified")
_FORCED = Expendable("tool_choice", r"tool_choice.*(not supported|forces tool use)")
_EXPENDABLE = (
    *[Expendable(name, rf"{name}.*(deprecated|not supported|thinking)") for name in SAMPLING],
    # A tool loop that another provider began has no thinking to go on from.
    Expendable("thinking", r"expected `thinking`", lasting=False),
    Expendable(
        "output_config",
        r"output_config\.format|output format|schemas? (is|contains) too|grammar",
        instead=_without_format,
        lasting=False,
    ),
)


@attrs.frozen(eq=False, repr=False)
class Anthropic(HttpProvider):
    """`thinking` is on, off, a budget of tokens or the raw field. `cache` may be a lifetime."""

    name = "anthropic"
    default_headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}

    base_url: str = attrs.field(default=f"https://{_ANTHROPIC}", kw_only=True)
    thinking: bool | int | Mapping[str, Any] | None = attrs.field(default=None, kw_only=True)
    cache: bool | Literal["5m", "1h"] = attrs.field(default=True, kw_only=True)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not isinstance(self.cache, bool | str) or self.cache not in _CACHE_MARKS:
            raise ConfigError(f'cache must be True, False, "5m" or "1h", not {self.cache!r}.')
        _thinking_field(self.thinking)
        if self.price:
            price = with_cache_rates(self.price, self.model, for_an_hour=self.cache == "1h")
            object.__setattr__(self, "price", price)

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def check_settings(self) -> None:
        super().check_settings()
        if self.client.host == _ANTHROPIC:
            self.require_key("ANTHROPIC_API_KEY")

    def advise(self, error: HttpError) -> None:
        super().advise(error)
        if error.status == 404:
            error.advise("Check the model's name, and base_url, the address before /v1/messages.")
        elif self.thinking is not None and re.search("thinking.*not supported", str(error)):
            error.advise("Newer models take thinking=True, and older ones a budget of tokens.")
        elif "credit balance is too low" in str(error):
            error.status = 402  # It comes as a 400, but the request is not at fault.
        elif error.status == 413 or "prompt is too long" in str(error):
            error.advise("Send less: a shorter history, smaller tool results or fewer images.")

    async def chat(self, request: Request) -> Reply:
        return await past_stale_reasoning(self._answer, request, self.origin, _STALE_THINKING)

    async def _answer(self, request: Request) -> Reply:
        body = messages_body(request, self._dialect)
        path = "messages" if self.client.address.endswith("/v1") else "v1/messages"
        forced = request.tool_choice not in (None, "none")
        expendable = (_FORCED, *_EXPENDABLE) if forced else _EXPENDABLE
        reader = partial(ReplyReader, request.on_text, self.origin)
        turn = await self.ask(path, body, request, reader, expendable)
        pauses = 0
        while turn.paused:  # The service breaks a long use of its own tools into several requests.
            if (pauses := pauses + 1) > _MAX_PAUSES:
                raise ProviderError(
                    f"{self.model} still had no answer after {_MAX_PAUSES} pauses (pause_turn). "
                    "Lower max_uses of the service's own tools, or ask for less at once."
                )
            so_far = turn.reply.message
            rest = body | {"messages": [*body["messages"], own_turn(so_far, self.origin)]}
            resumed = attrs.evolve(request, on_retry=_repeating(request, so_far.text))
            turn = await self.ask(path, rest, resumed, partial(reader, turn))
        return turn.reply

    @cached_property
    def _dialect(self) -> Dialect:
        return Dialect(
            model=self.model,
            origin=self.origin,
            claude=self.client.host == _ANTHROPIC or "claude" in self.model.lower(),
            thinking=_thinking_field(self.thinking),
            cache_mark=_CACHE_MARKS[self.cache],
        )


def _thinking_field(thinking: object) -> Json | None:
    if thinking is None:
        return None
    if isinstance(thinking, bool):
        return {"type": "adaptive", "display": "summarized"} if thinking else {"type": "disabled"}
    if isinstance(thinking, int) and thinking >= _MIN_BUDGET:
        return {"type": "enabled", "budget_tokens": thinking}
    if isinstance(thinking, Mapping) and "type" in thinking:
        return dict(thinking)
    raise ConfigError(
        f"thinking must be True, False, a budget of {_MIN_BUDGET} tokens or more, or the API's "
        f'own object with its "type", not {thinking!r}.'
    )


def _repeating(request: Request, said: str) -> Callable[..., None]:
    """A retry makes listeners drop all the text, also that from before a pause."""

    def on_retry(**notes: object) -> None:
        request.on_retry(**notes)
        if request.on_text and said:
            request.on_text(said)

    return on_retry
