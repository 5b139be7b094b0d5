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
    before, after = render("run.html").split(_DATA.encode())
    return before, after


@cache
def list_page() -> bytes:
    return render("list.html")


def render(template: str, package: str = "thena_report") -> bytes:
    """A page from `package`'s `assets` folder. Files that are not there are the report's."""
    import jinja2

    folders = [jinja2.PackageLoader(each, "assets") for each in (package, "thena_report")]
    loader = jinja2.ChoiceLoader(folders)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )

    def bundle(names: list[str]) -> str:
        return "\n".join(loader.get_source(environment, name)[0] for name in names)

    environment.filters.update(bundle=bundle, sha256=_sha256)
    return environment.get_template(template).render(data=_DATA).encode()


def _sha256(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
