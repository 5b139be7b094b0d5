"""Keeps a model's blocking work off the event loop, and stops it when the caller is cancelled."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import attrs

from thena_core import Reply, Request
from thena_local._engine import Engine
from thena_local._files import Source
from thena_local._finding import chat_model, find

if TYPE_CHECKING:
    from thena_local._prompts import Prompts


class Worker:
    """One model on one thread, which answers requests in the order that they came.

    Loading is a part of the first request, not of opening: a cancelled run stops its download.
    """

    def __init__(self, source: Source, quantize: str | None) -> None:
        self._source, self._quantize = source, quantize
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="thena-local")
        self._jobs: dict[Future[Reply], threading.Event] = {}
        self._finding = asyncio.Lock()
        self._path: Path | None = None
        self._loaded: tuple[Engine, Prompts] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        jobs = self._jobs.copy()
        for cancelled in jobs.values():
            cancelled.set()
        self._thread.shutdown(wait=False, cancel_futures=True)
        try:
            await asyncio.gather(*map(asyncio.wrap_future, jobs), return_exceptions=True)
        finally:
            if self._loaded:
                self._loaded[0].close()
            self._loaded = None

    async def reply(self, request: Request, **settings: Any) -> Reply:
        loop, cancelled = asyncio.get_running_loop(), threading.Event()
        deltas: asyncio.Queue[str | None] = asyncio.Queue()

        def post(delta: str | None) -> None:
            if request.on_text or delta is None:
                with suppress(RuntimeError):  # The loop has closed, and nobody listens.
                    loop.call_soon_threadsafe(deltas.put_nowait, delta)

        async with self._finding:
            self._path = self._path or await find(chat_model, self._source)
        job = self._thread.submit(
            self._write, self._path, request=request, say=post, cancelled=cancelled, **settings
        )
        self._jobs[job] = cancelled
        job.add_done_callback(self._jobs.pop)
        job.add_done_callback(lambda _: post(None))
        try:
            while (delta := await deltas.get()) is not None and request.on_text:
                request.on_text(delta)
            return await asyncio.wrap_future(job)
        finally:
            cancelled.set()
            job.cancel()  # One that still waits for its turn must not load the model.

    def _write(self, path: Path, *, cancelled: threading.Event, **job: Any) -> Reply:
        # These bring in Jinja, which a program that only names the plugin does not need.
        from thena_local._prompts import Prompts
        from thena_local._reply import Writer
        from thena_local._template import read_template

        model = self._source.model
        if self._loaded is None:
            template = read_template(model, path)
            engine = Engine(model, path, quantize=self._quantize, turn_marks=template.turn_marks)
            self._loaded = engine, Prompts(template)
        engine, prompts = self._loaded
        reply = Writer(engine=engine, prompts=prompts, cancelled=cancelled, **job).reply()
        return attrs.evolve(reply, model=model)
