"""The plugin: its settings, and getting each report to a thread that will finish it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import attrs

from thena_core import ConfigError, Trace, hookimpl
from thena_report import _document, _folders, _listing, _run_files

_FILES = {
    "html": (_run_files.PAGE,),
    "json": (_run_files.DATA,),
    "both": (_run_files.PAGE, _run_files.DATA),
}


def _fixed(dir: str | Path) -> Path:
    # A tool may change the working directory in the middle of a run.
    return Path(dir).absolute()


@attrs.frozen(eq=False)
class Report:
    """Writes each run to `<dir>/<run_id>/`, however it ended, and lists it in `<dir>/index.html`.

    `content=False` keeps the tree, times and usage, and drops all text.
    """

    dir: Path = attrs.field(default=Path("report"), converter=_fixed)
    format: Literal["html", "json", "both"] = "both"
    content: bool = attrs.field(default=True, validator=attrs.validators.instance_of(bool))

    def __attrs_post_init__(self) -> None:
        if self.format not in _FILES:
            raise ConfigError(f'A report\'s format is "html", "json" or "both": {self.format!r}.')

    def path(self, run_id: str) -> Path:
        """Where that run's page is written or, with `format="json"`, its `report.json`."""
        return self.dir / _folders.name_for(run_id) / _FILES[self.format][0]

    @hookimpl
    async def thena_report(self, report: Trace) -> None:
        await _finish_in_a_thread(partial(self._write, report))

    def _write(self, trace: Trace) -> None:
        files, folder = _FILES[self.format], _folders.name_for(trace.run_id)
        part = _document.part_of(trace, content=self.content)
        ignored = _folders.prepare(self.dir)
        _run_files.add(self.dir / folder, files, trace.run_id, part, ignored_by_git=ignored)
        _listing.add(self.dir, f"{folder}/{files[0]}", trace.run_id, part)


async def _finish_in_a_thread(work: Callable[[], None]) -> None:
    """A cancellation waits for `work`, so that a caller who sees the run end finds its report."""
    try:
        future = asyncio.get_running_loop().run_in_executor(None, work)
    except RuntimeError:  # The program is ending, and Python's pools take no more work.
        work()
        return
    cancellation = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
    future.result()
