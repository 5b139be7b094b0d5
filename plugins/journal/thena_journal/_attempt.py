"""The beginning and the end of one attempt at a run."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from thena_core import ConfigError, Context, ConversionError, NextStep, Pending, Thena, to_json
from thena_journal._beginning import beginning_of, check_answers, check_beginning, restore_beginning
from thena_journal._errors import JournalError
from thena_journal._hooks import Running
from thena_journal._record import Record, check_run_id
from thena_journal._session import Session
from thena_journal._storage.database import NewRun, encode
from thena_journal._storage.store import RunLog, Store
from thena_journal._values.codec import Codec


async def attempt(ctx: Context, location: Path | str, running: Running, call_next: NextStep) -> Any:
    check_run_id(ctx.run_id)
    codec = Codec(ctx.data, ctx.redact)
    beginning = beginning_of(ctx, codec)
    store = await ctx.resources.get((Store, location), lambda: Store(location))
    source = await ctx.resources.get((_source, ctx.step), lambda: _source(ctx))
    # Answers alone are meant for a run that exists, and must not start an empty one.
    is_answering = ctx.answers and ctx.prompt is None and not ctx.state.history
    new = None if is_answering else NewRun(ctx.node.id, source, encode([beginning]))
    async with store.holding(ctx.run_id, new) as log:
        if not (log.held or log.entries):
            raise ConfigError(f"The journal has no run {ctx.run_id!r} to give these answers to.")
        record = Record(log.entries)
        try:
            if record.beginning:
                check_beginning(ctx, record.beginning, beginning)
                check_answers(ctx, record, codec)
                restore_beginning(ctx, record, codec)
        except Exception:
            if log.held:  # The run stays as it was.
                await log.commit(status=record.status or "running")
            raise
        for entry in record.unwind():
            log.add(entry)
        session = running.session = Session(record, log, codec)
        try:
            output = await session.attend(ctx, {}, call_next)
        except BaseException as error:
            with suppress(JournalError):  # The run's own ending says more.
                await _leave(ctx, session, log, ctx.ending(error).status)
            raise
        await _leave(ctx, session, log, "paused" if ctx.pending else "done")
        return output


async def _leave(ctx: Context, session: Session, log: RunLog, status: str) -> None:
    if log.held:
        pending = ctx.pending if status == "paused" else ()
        entry = {"left": status, "pending": [each.id for each in pending]}
        session.add(ctx, {**entry, "usage": session.usage_so_far(ctx)})
        await log.commit(status=status, pending=encode(list(map(_listed, pending))))


def _listed(question: Pending) -> Any:
    try:
        Codec().write(question.info)  # What may not be recorded may not be listed.
        return json.loads(to_json(question))
    except ConversionError:
        return json.loads(to_json(attrs.evolve(question, info=None)))


def _source(ctx: Context) -> str | None:
    """`FILE:NAME` of the app or its step, for `thena replay`, if it is under this folder."""
    here, found = os.path.join(Path.cwd(), ""), None
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        file = names.get("__file__")
        if isinstance(file, str) and file.startswith(here) and "site-packages" not in file:
            for name, value in list(names.items()):
                is_app = type(value) is Thena and value.step is ctx.step
                if is_app or (value is ctx.step and found is None):
                    found = f"{file.removeprefix(here)}:{name}"
    return found
