"""Anthropic prices its prompt cache in multiples of the price of input."""

from __future__ import annotations

import re

import attrs

from thena_core import Price

_WRITE, _WRITE_FOR_AN_HOUR, _READ = 1.25, 2.0, 0.1
_CHEAPER_READS = {r"(fable|mythos)-5[-.][12]\b": 0.025, r"(opus|sonnet)-5[-.]5\b": 0.05}


@attrs.frozen(kw_only=True)
class _Completed(Price):
    """It keeps what was given, since a copy of the provider may have another model."""

    given: Price = attrs.field(repr=False)


def with_cache_rates(price: Price, model: str, *, for_an_hour: bool) -> Price:
    """`price`, with the published rates for the cache where it has none."""
    given = price.given if isinstance(price, _Completed) else price
    read = next((rate for name, rate in _CHEAPER_READS.items() if re.search(name, model)), _READ)
    write = _WRITE_FOR_AN_HOUR if for_an_hour else _WRITE
    return _Completed(
        input=given.input,
        output=given.output,
        cached_input=given.input * read if given.cached_input is None else given.cached_input,
        cache_write=given.input * write if given.cache_write is None else given.cache_write,
        given=given,
    )
