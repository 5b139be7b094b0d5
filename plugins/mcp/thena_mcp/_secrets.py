"""Takes a server's settings out of what it, or the way to it, says."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import httpx2

from thena_redact import redact_secrets

# Anything shorter is a setting such as "1", and would match ordinary text.
_SHORTEST_VALUE, _SHORTEST_PART = 4, 6
# A result is data, and must not lose the word "postgres" because that is also the password.
_SHORTEST_KEY = 12
_BETWEEN_PARTS = re.compile(r"""[\s=:/@?&,;"']+""")
_FLAG = re.compile(r"--?[A-Za-z][a-z-]*")


class Secrets:
    """A key may be all of a value, or a part: `Bearer KEY`, `--key=KEY`, `db://me:KEY@host`."""

    def __init__(
        self,
        args: Sequence[str],
        env: Mapping[str, str],
        url: httpx2.URL | None,
        headers: Mapping[str, str],
    ) -> None:
        settings = [(name, value, f"[env {name}]") for name, value in env.items()]
        settings += [(name, value, f"[header {name}]") for name, value in headers.items()]
        for number, (before, value) in enumerate(pairwise(["", *args]), 1):
            if not (_FLAG.fullmatch(value) or os.path.exists(value)):
                flag = before if _FLAG.fullmatch(before) else ""
                settings.append((flag, value, f"[argument {number}]"))
        if url:
            settings += [(name, value, "[part of the URL]") for name, value in _parts_of(url)]

        labels = {value: label for _, value, label in settings if len(value) >= _SHORTEST_VALUE}
        keys = set[str]()
        for name, value, label in settings:
            parts = [] if os.path.isabs(value) else _BETWEEN_PARTS.split(value)
            labels = {part: label for part in parts if len(part) >= _SHORTEST_PART} | labels
            if len(value) >= _SHORTEST_KEY and not os.path.exists(value):
                masked = redact_secrets(f"{name}={value}")
                keys |= {each for each in (value, *parts) if each not in masked}
        self._labels = labels
        self._settings = _any_of(labels)
        self._keys = _any_of(key for key in keys if len(key) >= _SHORTEST_KEY)

    def hide(self, text: str) -> str:
        """For a failure: every setting, as any may be a key."""
        return self._labelled(self._settings, text)

    def hide_keys(self, text: str) -> str:
        """For a result: only the settings that the redactor takes for secrets."""
        return self._labelled(self._keys, text)

    def _labelled(self, pattern: re.Pattern[str], text: str) -> str:
        return pattern.sub(lambda found: self._labels[found[0]], text) if pattern.pattern else text


def _parts_of(url: httpx2.URL) -> Iterator[tuple[str, str]]:
    """Each part, as it is meant and as it is sent, with its name if it has one."""
    login = url.userinfo.decode()
    if login:
        yield "password", base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    yield from [("password", url.password), ("password", login.partition(":")[2])]
    yield from url.params.multi_items()
    path = url.path.split("/") + url.raw_path.decode().partition("?")[0].split("/")
    yield from (("", part) for part in (url.username, login, url.query.decode(), *path))


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))
