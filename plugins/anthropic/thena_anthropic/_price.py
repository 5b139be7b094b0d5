"""Anthropic prices its prompt cache in multiples of the price of input."""

from __future__ import annotations

import re

import attrs

from thena_core import Price

_WRITE, _WRITE_FOR_AN_HOUR, _READ = 1.25, 2.0, 0.1
_CHEAPER_READS = {r"(fable|mythos)-5[-.][12]\b": 0.025, r"(opus|sonnet)-5[-.]5\b": 0.05}


@attrs.frozen(kw_only=True)
class _Completed(Price):
    """It knows which rates were filled in, since a copy of the provider may have another model."""

    filled_read: float | None = attrs.field(repr=False)
    filled_write: float | None = attrs.field(repr=False)


def with_cache_rates(price: Price, model: str, *, for_an_hour: bool) -> Price:
    """`price`, with the published rates for the cache where it has none."""
    read, write = price.cached_input, price.cache_write
    if isinstance(price, _Completed):
        read = None if read == price.filled_read else read
        write = None if write == price.filled_write else write
    rates = (rate for name, rate in _CHEAPER_READS.items() if re.search(name, model))
    usual_read = price.input * next(rates, _READ)
    usual_write = price.input * (_WRITE_FOR_AN_HOUR if for_an_hour else _WRITE)
    return _Completed(
        input=price.input,
        output=price.output,
        cached_input=usual_read if read is None else read,
        cache_write=usual_write if write is None else write,
        filled_read=usual_read if read is None else None,
        filled_write=usual_write if write is None else None,
    )
