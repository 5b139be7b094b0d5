"""Where a journal is: a file's path, or a PostgreSQL URL. No message here quotes a password."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from thena_core import ConfigError

if TYPE_CHECKING:
    import sqlalchemy as sa

_KEYWORDS = re.compile(r"(^|\s)(host|dbname|password)\s*=")


def location_of(database: str | os.PathLike[str]) -> Path | str:
    text = os.fspath(database).strip()
    scheme, is_url, rest = text.partition("://")
    kind = scheme.partition("+")[0]
    if is_url and kind in ("postgres", "postgresql"):
        return text
    if (is_url and kind != "sqlite") or _KEYWORDS.search(text):
        raise ConfigError("A journal is a file's path, or a URL that starts with postgresql://.")
    path = rest.removeprefix("/") if is_url else text
    if path in ("", ":memory:"):
        raise ConfigError("A journal must outlive its process. Give it a file, or a database URL.")
    return Path(path).expanduser().resolve()  # All must agree on where its holders are.


def parsed(text: str) -> sa.URL:
    import sqlalchemy as sa

    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database}{list(url.query)}":
        raise ConfigError(
            "The journal's address is not a database URL. In a password, write @ as %40."
        )
    return url


def shown(location: Path | str) -> str:
    if isinstance(location, Path):
        return str(location)
    try:
        url = parsed(location)
    except ConfigError:
        return "postgresql://..."
    return str(url.create(url.drivername, host=url.host, port=url.port, database=url.database))
