"""Takes a server's settings out of what it, or the way to it, says about a failure."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping, Sequence

import httpx2

# Anything shorter is a setting such as "1", and would match ordinary text.
_SHORTEST_VALUE, _SHORTEST_PART = 4, 6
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
        values = [(value, f"[env {name}]") for name, value in env.items()]
        values += [(value, f"[header {name}]") for name, value in headers.items()]
        for number, value in enumerate(args, 1):
            if not (_FLAG.fullmatch(value) or os.path.exists(value)):
                values.append((value, f"[argument {number}]"))
        if url:
            basic = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            parts = [url.username, url.password, url.userinfo.decode(), basic * bool(url.userinfo)]
            parts += [url.query.decode(), *(value for _, value in url.params.multi_items())]
            parts += url.path.split("/") + url.raw_path.decode().partition("?")[0].split("/")
            values += [(part, "[part of the URL]") for part in parts]

        self._labels = {value: label for value, label in values if len(value) >= _SHORTEST_VALUE}
        for value, label in values:
            for part in () if os.path.isabs(value) else _BETWEEN_PARTS.split(value):
                if len(part) >= _SHORTEST_PART:
                    self._labels.setdefault(part, label)
        longest_first = sorted(self._labels, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def hide(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._labels[found[0]], text)
