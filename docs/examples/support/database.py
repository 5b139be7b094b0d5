"""The service's own tables. Every query names its tenant."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiosqlite
import attrs

from thena_core import State


@attrs.frozen
class Database:
    _connection: aiosqlite.Connection

    async def conversation(self, tenant: str, id: str) -> State | None:
        sql = "SELECT state FROM conversations WHERE tenant = ? AND id = ?"
        row = await self._row(sql, tenant, id)
        return State.from_json(row["state"]) if row else None

    async def save(self, tenant: str, id: str, state: State) -> None:
        await self._row("REPLACE INTO conversations VALUES (?, ?, ?)", tenant, id, state.to_json())

    async def waiting_refunds(self, tenant: str) -> list[dict[str, Any]]:
        sql = """SELECT c.id AS conversation, refund.key AS id,
                        json_extract(refund.value, '$.number') AS number
                 FROM conversations AS c, json_each(c.state, '$.extras.refunds') AS refund
                 WHERE tenant = ?"""
        return list(map(dict, await self._connection.execute_fetchall(sql, [tenant])))

    async def order(self, tenant: str, id: str) -> dict[str, Any] | None:
        sql = "SELECT item, usd, status FROM orders WHERE tenant = ? AND id = ?"
        return await self._row(sql, tenant, id)

    async def refund(self, tenant: str, id: str) -> float | None:
        """The amount. In one statement, so that no order is refunded twice."""
        sql = """UPDATE orders SET status = 'refunded'
                 WHERE tenant = ? AND id = ? AND status != 'refunded' RETURNING usd"""
        row = await self._row(sql, tenant, id)
        return row["usd"] if row else None

    async def spent(self, tenant: str) -> float:
        row = await self._row("SELECT usd FROM spending WHERE tenant = ?", tenant)
        return row["usd"] if row else 0.0

    async def spend(self, tenant: str, usd: float) -> None:
        sql = (
            "INSERT INTO spending VALUES (?, ?) ON CONFLICT DO UPDATE SET usd = usd + excluded.usd"
        )
        await self._row(sql, tenant, usd)

    async def _row(self, sql: str, *values: object) -> dict[str, Any] | None:
        return next(map(dict, await self._connection.execute_fetchall(sql, values)), None)


@asynccontextmanager
async def open_database(path: Path) -> AsyncIterator[Database]:
    async with aiosqlite.connect(path, isolation_level=None) as connection:
        connection.row_factory = aiosqlite.Row
        await connection.executescript(Path(__file__).with_name("schema.sql").read_text("utf-8"))
        yield Database(connection)
