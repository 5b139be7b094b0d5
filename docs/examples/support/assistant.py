"""The agent. Whatever differs between tenants comes from `ctx.data`, which no model can choose."""

from pathlib import Path
from typing import Any

import attrs
from database import Database
from settings import Model, Tenant

from thena_approval import Approval
from thena_budget import Budget
from thena_core import Agent, Context, Thena, ToolError, Usage
from thena_openai import OpenAI
from thena_qdrant import Qdrant


@attrs.frozen
class Visit:
    tenant: Tenant
    database: Database


async def look_up_order(number: str, ctx: Context[Visit]) -> dict[str, Any]:
    """Give an order's item, price and status."""
    order = await ctx.data.database.order(tenant_name(ctx), number)
    if order is None:
        raise ToolError("There is no such order.")
    return order


async def refund(number: str, ctx: Context[Visit]) -> str:
    """Refund an order in full."""
    usd = await ctx.data.database.refund(tenant_name(ctx), number)
    if usd is None:
        raise ToolError("There is no such order, or it was refunded before.")
    return f"Refunded ${usd:.2f}."


def tenant_name(ctx: Context[Visit]) -> str:
    return ctx.data.tenant.name


def tenant_model(ctx: Context[Visit]) -> OpenAI:
    return ctx.data.tenant.model.provider()


class Credit:
    """The budget's ledger."""

    async def remaining(self, ctx: Context[Visit]) -> float:
        return ctx.data.tenant.credit_usd - await ctx.data.database.spent(tenant_name(ctx))

    async def charge(self, ctx: Context[Visit], usage: Usage) -> None:
        if usage.cost_usd:
            await ctx.data.database.spend(tenant_name(ctx), usage.cost_usd)


support = Agent(
    "support",
    provider=tenant_model,
    instructions=Path(__file__).with_name("support.md"),
    tools=[look_up_order, refund],
)


def support_app(embedder: Model, folder: Path) -> Thena[str]:
    notes = Qdrant(
        embedder=embedder.provider(), path=folder / "notes", scope=tenant_name, auto_recall=True
    )
    budget = Budget(max_seconds=300, max_chat_calls=10, ledger=Credit())
    return Thena(
        support, plugins=[notes, budget, Approval([refund])], journal=folder / "journal.db"
    )
