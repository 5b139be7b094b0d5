"""Hands each trigger to the reader of its kind."""

from collections.abc import Callable, Iterable, Iterator

from thena_redact import _fields, _keys, _logins, _pem
from thena_redact._spans import Span
from thena_redact._triggers import Trigger

_READERS: dict[str, Callable[[bytes, Trigger], Span | None]] = {
    "pem": _pem.read_private_key,
    "distinct_key": _keys.read_key,
    "shaped_key": _keys.read_key,
    "common_key": _keys.read_key_if_random,
    "unknown_key": _keys.read_key_of_unknown_vendor,
    "infix_key": _keys.read_key_from_its_middle,
    "jwt": _keys.read_jwt,
    "webhook": _keys.read_webhook,
    "scheme": _logins.read_scheme,
    "url": _logins.read_url,
    "option": _logins.read_option,
    "phrase": _logins.read_phrase,
    "flag": _fields.read_flag,
    "field": _fields.read_field,
}


def read(data: bytes, triggers: Iterable[Trigger]) -> Iterator[Span]:
    """No reader goes again over what it has read, which keeps the time linear.

    Other readers do, since a field's value may be only the first word of a longer secret.
    """
    read_until = dict.fromkeys(_READERS, 0)
    for trigger in triggers:
        if trigger.kind not in _READERS or trigger.start < read_until[trigger.kind]:
            continue
        if span := _READERS[trigger.kind](data, trigger):
            read_until[trigger.kind] = span.end
            yield span
