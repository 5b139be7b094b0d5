"""The plugin: its settings, and the guard between a run and a log that fails."""

from __future__ import annotations

import inspect
import io
import logging
from collections.abc import Callable
from functools import partial
from typing import Literal

import attrs

from thena_core import Event, hookimpl, log_failure
from thena_log._console import Console, Stream
from thena_log._records import Logger, to_logger, write_line
from thena_log._tree import Tree

_BINARY = (io.RawIOBase, io.BufferedIOBase)


@attrs.frozen(eq=False, kw_only=True)
class Log:
    """Writes each event of a run to `stream`, or hands it to `logger` or `function` instead."""

    format: Literal["tree", "json"] = "tree"
    content: bool = False
    """Whether to add prompts, replies and tool input and output. Errors and notes always show."""
    stream: Stream | None = None
    """By default, whatever `sys.stderr` is at the time of each write."""
    color: bool | None = None
    """By default, only on a terminal."""
    max_chars: int | None = 1000
    """How much the tree shows of one text. `None` shows all of it."""
    logger: Logger | None = None
    function: Callable[[Event], object] | None = None

    _sink: Callable[[Event], object] = attrs.field(init=False, repr=False)
    _reported: set[type] = attrs.field(init=False, repr=False, factory=set)

    @classmethod
    def from_option(cls, value: object) -> Log:
        """What `log=value` means."""
        if value == "verbose":
            return cls(content=True)
        if value == "json":
            return cls(format="json")
        if callable(value):
            return cls(function=value)
        if isinstance(value, Logger):
            return cls(logger=value)
        given = repr(value) if isinstance(value, str) else f"a {type(value).__name__}"
        hint = ""
        if isinstance(value, logging.Logger | logging.LoggerAdapter):
            hint = " Wrap one from `logging` with structlog.wrap_logger(logger)."
        elif isinstance(value, Stream):
            hint = " For a stream, pass Log(stream=...)."
        raise ValueError(
            'It takes True, False, "verbose", "json", a function, a structlog logger, '
            f"a dict of settings or a Log, not {given}.{hint}"
        )

    def __attrs_post_init__(self) -> None:
        self._check()
        object.__setattr__(self, "_sink", self._make_sink())

    @hookimpl
    def thena_event(self, event: Event) -> None:
        try:
            returned = self._sink(event)
            if returned is not None and inspect.iscoroutine(returned):
                returned.close()
                raise TypeError("The function returned a coroutine, which is never awaited.")
        except Exception as error:
            if (kind := type(error)) not in self._reported:
                self._reported.add(kind)
                log_failure(
                    f"The log lost an event, and will not report another {kind.__name__}.", error
                )

    def _check(self) -> None:
        if self.format not in ("tree", "json"):
            raise ValueError(f'format is "tree" or "json", not {self.format!r}.')
        if not (isinstance(self.content, bool) and isinstance(self.color, bool | None)):
            raise TypeError("content and color are True or False.")
        if self.max_chars is not None and (type(self.max_chars) is not int or self.max_chars < 1):
            raise ValueError(f"max_chars is a number from 1 up, or None, not {self.max_chars!r}.")
        if not isinstance(self.stream, Stream | None) or isinstance(self.stream, _BINARY):
            raise TypeError("stream takes an open text file, such as sys.stdout.")
        if not isinstance(self.logger, Logger | None):
            raise TypeError("logger takes a structlog logger, such as structlog.get_logger().")
        if self.function is not None and not callable(self.function):
            raise TypeError("function takes a function of one event.")
        # From the class: a method of structlog's lazy logger would fix its configuration now.
        if _is_deferred(self.function) or _is_deferred(getattr(type(self.logger), "info", None)):
            raise TypeError(
                "A log is written without awaiting, so an async function or a generator would "
                "never run. Pass a plain one, such as queue.put_nowait, or read run.events()."
            )
        writes = self.stream is not None or self.format != "tree"
        if writes + (self.logger is not None) + (self.function is not None) > 1:
            raise ValueError(
                "A Log has one destination: a stream with its format, a logger or a function. "
                "For several, pass plugins=[Log(...), Log(...)]."
            )

    def _make_sink(self) -> Callable[[Event], object]:
        if self.function is not None:
            return self.function
        if self.logger is not None:
            return partial(to_logger, self.logger, self.content)
        console = Console(self.stream, self.color)
        if self.format == "json":
            return partial(write_line, console, self.content)
        return Tree(console, content=self.content, max_chars=self.max_chars).show


def _is_deferred(function: object) -> bool:
    """Whether a call leaves the body of `function` unrun."""
    tests = (inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction)
    return any(test(each) for test in tests for each in (function, type(function).__call__))
