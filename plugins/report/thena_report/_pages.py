"""The two pages. Each is rendered once: a run's data is only placed in it, never templated."""

from __future__ import annotations

import base64
import hashlib
from functools import cache

_DATA = "@@data@@"


def run_page(document: bytes) -> bytes:
    before, after = _run_page_halves()
    return b"".join((before, document, after))


@cache
def _run_page_halves() -> tuple[bytes, bytes]:
    before, after = _render("run.html").split(_DATA.encode())
    return before, after


@cache
def list_page() -> bytes:
    return _render("list.html")


def _render(template: str) -> bytes:
    import jinja2

    loader = jinja2.PackageLoader("thena_report", "assets")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )

    def bundle(names: list[str]) -> str:
        return "\n".join(loader.get_source(environment, name)[0] for name in names)

    environment.filters.update(bundle=bundle, sha256=_sha256)
    return environment.get_template(template).render(data=_DATA).encode()


def _sha256(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
