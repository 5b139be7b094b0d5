"""One reply in a stored conversation: load, run, tell the client, save."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from assistant import Visit
from database import Database
from settings import Tenant

from thena_core import Run, Thena, ThenaError

log = logging.getLogger("support")

Update = tuple[str, dict[str, object]]  # An event's name and data.


class Desk:
    def __init__(self, app: Thena[str], database: Database, closing: asyncio.Event) -> None:
        self.app, self.database, self._closing = app, database, closing
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def reply(
        self, tenant: Tenant, id: str, text: str
    ) -> AsyncIterator[AsyncIterator[Update]]:
        """Leaving the block cancels the run, and waits until its history is saved."""
        # Messages to one conversation take turns, or the last to save would erase the others.
        async with self._locks.setdefault((tenant.name, id), asyncio.Lock()):
            state = await self.database.conversation(tenant.name, id)
            visit = Visit(tenant, self.database)
            run = self.app.start(text, state=state, data=visit, signal=self._closing)
            # A task of its own, so that saving does not depend on a client that reads.
            ending = asyncio.create_task(self._finish(run, tenant, id))
            try:
                yield _updates(run, ending)
            finally:
                run.cancel()
                await asyncio.shield(ending)

    async def _finish(self, run: Run[str], tenant: Tenant, id: str) -> Update:
        try:
            result = await run
        except ThenaError as error:
            # The cause may name addresses and accounts, so only the operator reads it.
            log.error("The run %s of %s failed: %r", run.id, tenant.name, error)
            return "end", {"status": "failed", "reason": f"See the log for the run {run.id}."}
        finally:
            await self.database.save(tenant.name, id, run.state)
        if result.status == "done":
            return "end", {"status": "done", "answer": result.output}
        return "end", {"status": result.status, "reason": result.reason}


async def _updates(run: Run[str], ending: asyncio.Task[Update]) -> AsyncIterator[Update]:
    async for event in run.events():
        if event.phase == "text":
            yield "text", {"id": event.node_id, "text": event.content}
        elif event.phase == "reset":
            yield "reset", {"id": event.node_id}
        elif event.kind == "tool" and event.phase in ("start", "end"):
            status = event.status if event.phase == "end" else "running"
            yield "tool", {"id": event.node_id, "name": event.name, "status": status}
    yield await asyncio.shield(ending)
