"""One attempt at a run: what is recorded is restored, and the rest is run and recorded."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, Protocol

import attrs

from thena_core import ConfigError, Context, ConversionError, ThenaError, ToolResult, Usage
from thena_journal._asked import Texts, fingerprint
from thena_journal._errors import JournalError, mismatch
from thena_journal._owners import Tracker, attended
from thena_journal._places import Place
from thena_journal._plan import Plan
from thena_journal._record import Entry, Noted, Record, name_in
from thena_journal._turns import Turns
from thena_journal._values.codec import Codec, written_outcome

Work = Callable[[], Awaitable[Any]]

_UNKNOWN = ToolResult(
    content="This call was interrupted, and its outcome is unknown. It was not run again.",
    is_error=True,
)


class Log(Protocol):
    def add(self, entry: Entry) -> None: ...
    async def commit(self) -> None:
        """Return once all that was added is durable."""


class Session:
    def __init__(self, record: Record, log: Log, codec: Codec) -> None:
        self.codec, self.places = codec, dict[str, Place]()
        self._record, self._log, self._texts = record, log, Texts()
        self._clock = itertools.count(record.last_at + 1)
        self._answered = dict(record.answers)
        self._lines = self._usage_at = 0
        self._plan = Plan(record.root, self._restores)
        self._turns = Turns(self._plan.moments)

    def _restores(self, noted: Noted) -> bool:
        return noted.finished

    def parent_of(self, ctx: Context) -> Place | None:
        node = ctx.node.parent
        while node and node.id not in self.places:  # An outer plugin's own call comes before ours.
            node = node.parent
        return self.places[node.id] if node else None

    async def attend(self, ctx: Context, asked: dict[str, Any], work: Work) -> Any:
        """The outcome of the node of `ctx`: from the record, or else from `work`."""
        place = self.places[ctx.node.id] = self._enter(ctx, asked)
        line, has_own_task = place.line, not place.line
        line.append(place)
        if is_restored := place.noted in self._plan.restoring:
            place.leave_to_parent()
        place.take_over()
        self._lines += has_own_task
        try:
            working = self._restore(ctx, place) if is_restored else self._perform(ctx, place, work)
            if not has_own_task:
                return await working
            return await attended(
                working,
                resuming=lambda: line[-1].take_over(),
                waiting=lambda: line[-1].stand_by() if self._lines > 1 else None,
            )
        finally:
            self._lines -= has_own_task
            line.pop()
            del self.places[ctx.node.id]
            if place.parent:
                place.parent.take_over()
                if place.changes is not place.parent.changes:  # The node was cut short.
                    place.parent.changes += place.noted.restored + place.changes

    def _enter(self, ctx: Context, asked: dict[str, Any]) -> Place:
        parent, task = self.parent_of(ctx), asyncio.current_task()
        inline = parent is not None and parent.task is task
        slot = parent.next_slot(inline) if parent else None
        name = name_in(ctx.node.id)
        noted = parent.recorded(slot, name, asked) if parent else self._record.root
        if noted is None or not self._fits(ctx, noted, asked):
            noted = self._start(ctx, asked, parent.noted if parent else None, slot, inline)
        known, noted.entered = parent.trackers if parent else [], True
        trackers = [
            next((each for each in known if each.target is target), None)
            or Tracker(key, target, self.codec, self._clock, self._plan.changes.pop(key, []))
            for key, target in (
                (f"state {noted.id}", ctx.state),
                (f"shared {noted.id}", ctx.shared),
            )
            if target is not None
        ]
        line = parent.line if parent and inline else []
        return Place(noted, parent, ctx.prompt, trackers, next(self._clock), task, line)

    def _fits(self, ctx: Context, noted: Noted, asked: dict[str, Any]) -> bool:
        if (noted.kind, noted.name) != (ctx.node.kind, name_in(ctx.node.id)):
            problem = f"has the {noted.kind} {noted.id!r} where the code now runs {ctx.node.id!r}"
        elif fingerprint(noted.asked) != fingerprint(asked):
            problem = f"has other input for {ctx.node.id!r} than the code now gives it"
        else:
            return True
        if noted.has_work:
            self.differ(ctx, ctx.node.id, problem)
        return False

    def _start(
        self,
        ctx: Context,
        asked: dict[str, Any],
        parent: Noted | None,
        slot: int | None,
        inline: bool,
    ) -> Noted:
        segment = ctx.node.id.rpartition("/")[2]
        key = f"{parent.id}/{segment}" if parent else segment
        while (other := self._record.nodes.get(key)) and (slot is None or other.slot != slot):
            if parent is None:
                break
            key += "#"  # Timing gave this id to another node on an earlier attempt.
        noted = self._record.nodes[key] = Noted(key, ctx.node.kind, {}, inline, parent, slot=slot)
        if parent and noted.kind == "chat":
            asked = self._texts.shortened(parent.id, asked)
        entry = {"start": key, "kind": noted.kind, "asked": asked, "slot": slot, "inline": inline}
        noted.at = entry["at"] = next(self._clock)
        self._log.add(entry)
        return noted

    async def _restore(self, ctx: Context, place: Place) -> Any:
        end = place.noted.end
        assert end is not None
        await self._turns.wait(place.noted.at)
        await self._catch_up(ctx, place, end["at"], end.get("usage"))
        try:
            outcome = self.codec.read(end["error" if "error" in end else "output"])
        except ConversionError as error:
            self.differ(ctx, ctx.node.id, f"has a value for {ctx.node.id!r} that is lost: {error}")
        ctx.note(restored=True)
        if "error" in end:
            raise outcome
        if place.noted.kind not in ("chat", "tool"):
            ctx.restore(output=outcome)
        return outcome

    async def _catch_up(self, ctx: Context, place: Place, at: int, usage: Any) -> bool:
        waited = await self._turns.wait(at)
        try:
            for tracker in place.trackers:
                tracker.catch_up(at, place.noted)
        except ConversionError as error:
            self.differ(ctx, ctx.node.id, f"has a change that cannot be made again: {error}")
        if usage is not None and at > self._usage_at:
            self._usage_at = at
            ctx.restore(usage=Usage(**usage))
        return waited

    async def _perform(self, ctx: Context, place: Place, work: Work) -> Any:
        noted = place.noted
        interrupted = noted.running and not (ctx.tool and ctx.tool.repeatable)
        if noted.has_work:
            await self._catch_up(ctx, place, noted.at, None)
        if interrupted:
            for inner in noted.walk():  # They will not come, and what they changed stands.
                inner.entered = True
                await self._catch_up(ctx, attrs.evolve(place, noted=inner), 0, None)
        if interrupted or not any(child.has_work for child in noted.children):
            waited = await self._before_new_work(ctx, place)
            if not interrupted and (waited or noted.at <= self._record.last_at):
                self._log.add({"again": noted.id, "at": next(self._clock)})
        try:
            output = _UNKNOWN if interrupted else await work()
        except Exception as error:
            if place.parent:
                await self._end(ctx, place, "error", error)
            elif (slot := place.fail(error)) is not None:
                self._log.add({"unwound": noted.id, "slot": slot})
            raise
        if not interrupted and (missed := place.left_out()):
            self.differ(ctx, missed.id, f"has {missed.id!r}, which the code no longer runs")
        inside = (f"{ctx.node.id}/", f"{ctx.node.id}?")
        if not any(each.id.startswith(inside) for each in ctx.pending):  # A swallowed pause.
            await self._end(ctx, place, "output", output)
        return output

    async def _before_new_work(self, ctx: Context, place: Place) -> bool:
        record = self._record
        return bool(record.root) and await self._catch_up(
            ctx, place, record.last_at + 1, record.usage
        )

    async def _end(self, ctx: Context, place: Place, key: str, outcome: Any) -> None:
        noted = place.noted
        try:
            changes = place.own_changes(alone=self._lines == 1)
            entry = {"end": noted.id, **written_outcome(self.codec, key, outcome)}
        except ConfigError as error:
            self.fail(ctx, error)
        except ConversionError as error:
            problem = f"The journal cannot record the {key} of {ctx.node.id!r}: {error}."
            self.fail(ctx, ConfigError(f"{problem} Return plain data, such as a dataclass."))
        if changes:
            entry["changes"] = changes
        if key == "error" and (slot := place.fail(outcome)) is not None:
            entry["passed_on"] = slot
        self.add(ctx, {**entry, "at": next(self._clock), "usage": self.usage_so_far(ctx)})
        if place.parent:  # The root's goes with the entry that ends the attempt.
            await self.commit(ctx)

    def usage_so_far(self, ctx: Context, tool_calls: int = 0) -> Any:
        """With all that earlier attempts used, also when this one has not caught up yet."""
        if self._record.usage is not None and self._usage_at <= self._record.last_at:
            self._usage_at = self._record.last_at + 1
            ctx.restore(usage=Usage(**self._record.usage))
        usage = self.codec.write(ctx.usage)["value"]
        if tool_calls:
            usage["tool_calls"] = usage.get("tool_calls", 0) + tool_calls
        return usage

    def add(self, ctx: Context, entry: Entry) -> None:
        """Add `entry`, after the answers that led to it."""
        new = {key: each for key, each in ctx.answers.items() if key not in self._answered}
        if new:
            self._log.add({"answers": self.codec.write(new)})
            self._answered |= new
        self._log.add(entry)

    async def commit(self, ctx: Context) -> None:
        try:
            await self._log.commit()
        except JournalError as error:
            self.fail(ctx, error)

    def differ(self, ctx: Context, node: str, problem: str) -> NoReturn:
        message = (
            f"The run {ctx.run_id!r} cannot be resumed: its record {problem}. "
            "Resume it with the code that began it, or start a run with another run_id."
        )
        self.fail(ctx, mismatch(node, message))

    def fail(self, ctx: Context, error: ThenaError) -> NoReturn:
        # Through a stop, so that no handler can swallow it and go on without a record.
        ctx.stop(type(error).__name__, error=error)
