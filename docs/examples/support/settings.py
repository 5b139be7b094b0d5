"""The tenants and their keys, from a TOML file."""

import tomllib
from pathlib import Path

import attrs

from thena_core import Price, convert
from thena_openai import OpenAI


@attrs.frozen
class Model:
    name: str
    base_url: str
    api_key: str = attrs.field(repr=False)
    price: Price | None = None

    def provider(self) -> OpenAI:
        return OpenAI(self.name, base_url=self.base_url, api_key=self.api_key, price=self.price)


@attrs.frozen
class Tenant:
    name: str
    token: str = attrs.field(repr=False)
    staff_token: str = attrs.field(repr=False)
    credit_usd: float
    model: Model


@attrs.frozen
class Settings:
    embedder: Model
    tenants: list[Tenant]


def read_settings(path: Path) -> Settings:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("It is not UTF-8 text. Save it as UTF-8.") from None
    settings = convert(tomllib.loads(text), Settings, "settings")
    tenants = settings.tenants
    tokens = {token for each in tenants for token in (each.token, each.staff_token)}
    if len({each.name for each in tenants}) < len(tenants) or len(tokens) < 2 * len(tenants):
        raise ValueError("Each tenant needs a name and a token of its own, and one for its staff.")
    return settings
