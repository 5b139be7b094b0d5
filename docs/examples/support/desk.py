"""One reply or one decision in a stored conversation: load, run, tell the client, save."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from assistant import Visit
from conversation import fill_in, note_refunds, waiting
from database import Database
from settings import Tenant

from thena_core import Result, Run, State, Thena, ThenaError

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
        async with self._turn(tenant, id) as state:
            visit = Visit(tenant, self.database)
            run = self.app.start(text, state=state, data=visit, signal=self._closing)
            # A task of its own, so that saving does not depend on a client that reads.
            ending = asyncio.create_task(self._finish(run, tenant, id, len(state.history)))
            try:
                yield _updates(run, ending)
            finally:
                run.cancel()
                await asyncio.shield(ending)

    async def decide(
        self, tenant: Tenant, id: str, refund_id: str, answer: bool | str
    ) -> dict[str, object] | None:
        """Resume the run that waits for this refund. `None` if there is none, or none any more."""
        async with self._turn(tenant, id) as state:
            # The run's id comes from the tenant's own conversation, and never from a client.
            if (refund := waiting(state).get(refund_id)) is None:
                return None
            visit, answers = Visit(tenant, self.database), {refund["question"]: answer}
            run = self.app.start(
                run_id=refund["run"], answers=answers, data=visit, signal=self._closing
            )
            result = await _result(run, tenant)
            fill_in(state, run.state, refund)
            if result and result.status != "cancelled":  # Else it stays listed, to be sent again.
                state.history += result.state.history[refund["end"] :]
                note_refunds(state, result, refund["begin"])
            await self.database.save(tenant.name, id, state)
            return _ending(run, result)

    @asynccontextmanager
    async def _turn(self, tenant: Tenant, id: str) -> AsyncIterator[State]:
        # Runs in one conversation take turns, or the last to save would erase the others.
        async with self._locks.setdefault((tenant.name, id), asyncio.Lock()):
            yield await self.database.conversation(tenant.name, id) or State()

    async def _finish(self, run: Run[str], tenant: Tenant, id: str, begin: int) -> list[Update]:
        result = None
        try:
            result = await _result(run, tenant)
        finally:
            state = run.state
            if result:
                note_refunds(state, result, begin)
            await self.database.save(tenant.name, id, state)
        updates: list[Update] = [
            ("refund", {"id": refund_id, "number": refund["number"]})
            for refund_id, refund in waiting(state).items()
            if refund["run"] == run.id
        ]
        return [*updates, ("end", _ending(run, result))]


async def _result(run: Run[str], tenant: Tenant) -> Result[str] | None:
    try:
        return await run
    except ThenaError as error:
        # The cause may name addresses and accounts, so only the operator reads it.
        log.error("The run %s of %s failed: %r", run.id, tenant.name, error)
        return None


def _ending(run: Run[str], result: Result[str] | None) -> dict[str, object]:
    if result is None:
        return {"status": "failed", "reason": f"See the log for the run {run.id}."}
    if result.status == "done":
        return {"status": "done", "answer": result.output}
    return {"status": result.status, "reason": result.reason}


async def _updates(run: Run[str], ending: asyncio.Task[list[Update]]) -> AsyncIterator[Update]:
    async for event in run.events():
        if event.phase == "text":
            yield "text", {"id": event.node_id, "text": event.content}
        elif event.phase == "reset":
            yield "reset", {"id": event.node_id}
        elif event.kind == "tool" and event.phase in ("start", "end"):
            status = event.status if event.phase == "end" else "running"
            yield "tool", {"id": event.node_id, "name": event.name, "status": status}
    for update in await asyncio.shield(ending):
        yield update
