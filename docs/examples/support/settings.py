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
    credit_usd: float
    model: Model


@attrs.frozen
class Settings:
    embedder: Model
    tenants: list[Tenant]


def read_settings(path: Path) -> Settings:
    settings = convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Settings, "settings")
    tenants = settings.tenants
    if not len({t.name for t in tenants}) == len({t.token for t in tenants}) == len(tenants):
        raise ValueError("Each tenant needs a name and a token of its own.")
    return settings
