"""One use of the command: it loads an app, runs it, and says how that went."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import attrs
import click

from thena_cli import _failures, _settings
from thena_cli._answer import Answer
from thena_cli._asking import Asker
from thena_cli._console import Console, harmless
from thena_cli._exits import ExitCode
from thena_cli._interrupts import Interrupts
from thena_cli._loop import Loop
from thena_cli._outcome import Outcome, answer_text
from thena_cli._progress import clipped, progress_line, summary
from thena_cli._settings import Setting, find_plugin
from thena_cli._target import load_app
from thena_core import ConfigError, Run, State, Thena, ThenaError

T = TypeVar("T")

_SHORTEST_SECRET = 4  # To mask each "5" would hide no key, and would garble every line.
_CODES = {
    "done": ExitCode.DONE,
    "failed": ExitCode.FAILED,
    "stopped": ExitCode.STOPPED,
    "paused": ExitCode.PAUSED,
    "cancelled": ExitCode.INTERRUPTED,
}


@attrs.define(eq=False, kw_only=True, repr=False)
class Session:
    """What `@with_session` hands to a command. The fields are the options that it was given."""

    provider: str | None
    settings: tuple[str, ...]
    variables: tuple[str, ...]
    log: bool
    report: bool
    live: bool
    as_json: bool
    stream: bool
    quiet: bool
    traceback: bool

    state: State | None = attrs.field(init=False, default=None)
    """The state of the last run, however it ended."""
    console: Console = attrs.field(init=False, factory=Console)
    interrupts: Interrupts = attrs.field(init=False, factory=Interrupts)
    loop: Loop = attrs.field(init=False)
    _masker: _failures.Masker = attrs.field(init=False, factory=_failures.Masker)
    _opened: list[Thena[Any]] = attrs.field(init=False, factory=list)

    def __attrs_post_init__(self) -> None:
        self.loop = Loop(self.interrupts)

    def load(self, target: str) -> Thena[Any]:
        """The app at `FILE_OR_MODULE[:NAME]`, with the command line's options, and open."""
        from_environment = list(map(_settings.read_variable, self.variables))
        secrets = [str(each.value) for each in from_environment]
        self._masker.secrets = [each for each in secrets if len(each) >= _SHORTEST_SECRET]
        flags = [
            Setting((name,), True) for name in ("log", "report", "live") if getattr(self, name)
        ]
        settings = [*flags, *map(_settings.read_setting, self.settings), *from_environment]
        off = [each.path[0] for each in settings if each.value is False and not each.path[1:]]
        try:
            app = load_app(target, off)
        except SystemExit as error:  # Its code would pass for one of ours.
            raise click.ClickException(self._describe(error)) from None
        try:
            app = _settings.apply(app, settings)
            if self._masker.secrets and find_plugin(app, "redact"):
                app = app.with_options(redact={"values": self._masker.secrets})
        except ConfigError as error:
            raise click.UsageError(self._masker.shown(str(error))) from None
        self._masker.redact = app.redact
        self._opened.append(app)
        return self.wait(app.__aenter__())

    def run(self, app: Thena[Any], prompt: object = None, **arguments: Any) -> ExitCode:
        """Run as `thena run` does, and print the outcome. `arguments` go to `app.start`."""
        outcome, began = Outcome(), time.perf_counter()
        answer = Answer(self.console, app.step)
        try:
            self.loop.finish(self._follow(app, prompt, arguments, answer, outcome))
            self._print(outcome, answer, app)
        except (Exception, SystemExit) as error:
            if outcome.run_id is None:
                raise
            outcome.status, outcome.output = "failed", None
            outcome.error = self._describe(error)
            self._print(outcome, answer, app)
        if self.console.failure:
            raise self.console.failure
        if outcome.status == "done" and outcome.usage and self._shows_progress(app):
            self.console.note(summary(time.perf_counter() - began, outcome.usage), dim=True)
        if outcome.report and not self.quiet:
            self.console.note(f"Report: {outcome.report}", dim=True)
        cut = self.interrupts.received if outcome.status == "cancelled" else None
        return cut or _CODES[outcome.status]

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run other async work on the loop that the app is open on. Ctrl-C cancels it."""
        return self.loop.attempt(work)

    def write(self, text: str) -> None:
        """Write to standard output, which `print` no longer reaches."""
        self.console.write(text)

    def note(self, text: str) -> None:
        """Write one line to standard error."""
        self.console.note(self._masker.without_secrets(text))

    def perform(self, command: Callable[[], int | None]) -> int:
        """Call the command, close what it opened, and give the exit code."""
        try:
            try:
                code = command() or ExitCode.DONE
                self.console.close()
                if self.console.failure:
                    raise self.console.failure
                serving = self.live and any(find_plugin(app, "live") for app in self._opened)
                if serving and not self.interrupts.received:
                    self._keep_the_page_up()
            finally:
                for app in self._opened:
                    self.loop.finish(app.aclose())
                self.loop.close()
        except (KeyboardInterrupt, click.Abort):
            return self.interrupts.received or ExitCode.INTERRUPTED
        except click.exceptions.Exit as asked:
            return asked.exit_code
        except Exception as error:
            return self._fail(error)
        return code

    async def _follow(
        self,
        app: Thena[Any],
        prompt: object,
        arguments: dict[str, Any],
        answer: Answer,
        outcome: Outcome,
    ) -> None:
        asker = Asker(self.note)
        plugins = [asker, *arguments.get("plugins", ())]
        if self.stream and not (self.as_json or self.console.is_file):
            plugins.append(answer)
        try:
            run = app.start(prompt, **{"provider": self.provider, **arguments, "plugins": plugins})
        except ConfigError as error:
            raise click.UsageError(str(error)) from None
        outcome.run_id, self.console.on_failure = run.id, run.cancel
        progress = self._shows_progress(app)
        with self.interrupts.calling(run.cancel):
            if self.interrupts.received:
                run.cancel()
            async for event in run.events():
                if asker.turn.locked():
                    async with asker.turn:  # Other branches must not write over a question.
                        pass
                answer.see(event)
                if event.parent_id is None and event.usage:
                    outcome.usage = event.usage
                if progress and (line := progress_line(event)):
                    self.console.note(clipped(self._masker.without_secrets(line)), dim=True)
            await self._collect(run, outcome)

    async def _collect(self, run: Run[Any], outcome: Outcome) -> None:
        self.state = run.state
        try:
            result = await run
        except ThenaError as error:
            outcome.partial = error.result and error.result.partial
            raise
        outcome.status, outcome.usage, outcome.pending = result.status, result.usage, result.pending
        outcome.reason = result.reason and self._masker.shown(result.reason)
        if result.status == "done":
            outcome.output = result.output
        else:
            outcome.partial = result.partial

    def _print(self, outcome: Outcome, answer: Answer, app: Thena[Any]) -> None:
        if self.console.failure:
            return
        if (report := find_plugin(app, "report")) and report.path(outcome.run_id).exists():
            outcome.report = str(_failures.short_path(report.path(outcome.run_id)))
        if outcome.status != "done":
            answer.withdraw()
        if self.as_json:
            self.write(outcome.as_json())
        elif outcome.status == "done":
            answer.finish(answer_text(outcome.output))
        self.console.drain()
        for line in outcome.explanation(
            self._masker, is_recorded=bool(find_plugin(app, "journal"))
        ):
            self.note(line)

    def _shows_progress(self, app: Thena[Any]) -> bool:
        log = find_plugin(app, "log")
        elsewhere = any(getattr(log, sink, None) for sink in ("stream", "logger", "function"))
        return not self.quiet and (log is None or elsewhere)

    def _keep_the_page_up(self) -> None:
        self.note("The live page stays up until Ctrl-C.")
        with suppress(KeyboardInterrupt):
            self.wait(asyncio.Event().wait())

    def _describe(self, error: BaseException) -> str:
        if self.traceback and not isinstance(error, click.ClickException):
            print(harmless(_failures.full_traceback(error, self._masker)), file=sys.stderr)
        return _failures.describe(error, self._masker, asked=self.traceback)

    def _fail(self, error: BaseException) -> int:
        if error is self.console.failure:
            if isinstance(error, BrokenPipeError):
                return ExitCode.CLOSED_PIPE
            error = click.ClickException(f"Cannot write to standard output: {error}")
        line = self._describe(error)
        if self.as_json:
            self.write(Outcome(error=line).as_json())
        self.note(f"thena: {line}")
        return error.exit_code if isinstance(error, click.ClickException) else ExitCode.FAILED
