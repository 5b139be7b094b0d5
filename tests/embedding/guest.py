"""Uses Thena with every plugin, and prints the process-wide settings that this changed.

Arguments: the address of a model, and code to run as well, which a test uses as a control.
"""

import asyncio
import builtins
import gc
import importlib.metadata
import locale
import logging
import os
import signal
import socket
import sys
import threading
import warnings


def settings():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    umask = os.umask(0)
    os.umask(umask)
    return {
        "signal handlers": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "signal mask": signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "log handlers": [
            handler
            for logger in loggers
            for handler in getattr(logger, "handlers", ())
            if type(handler) is not logging.NullHandler  # What the libraries under ours may add.
        ],
        "logging": (logging.root.level, logging.getLoggerClass(), logging.getLogRecordFactory()),
        "loop policy": asyncio.get_event_loop_policy(),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, sys.gettrace()),
        "streams": [(each, each.encoding, each.errors) for each in (sys.stdout, sys.stderr)],
        "limits": (sys.getrecursionlimit(), sys.getswitchinterval(), socket.getdefaulttimeout()),
        "collector": (gc.isenabled(), gc.get_threshold()),
        "environment": (dict(os.environ), os.getcwd(), umask, locale.setlocale(locale.LC_ALL)),
        "names": (list(sys.path), dict(vars(builtins))),
    }


def use_thena(url):
    for group in ("thena", "thena.auto"):
        for entry in importlib.metadata.entry_points(group=group):
            entry.load()

    import structlog

    from thena_core import Agent, ProviderError, Thena

    def broken(number: str) -> str:
        raise OSError("password=hunter2")

    app = Thena(
        Agent("guest", provider="openai:m", tools=[broken]),
        openai={"base_url": url},
        qdrant={"embedder": "openai:e", "auto_recall": True},
        budget={"max_seconds": 60},
        log=[].append,
        report=True,
    )

    async def stream():
        loop = asyncio.get_running_loop()
        async with app:
            assert "OSError" in (await app.start("call broken 1")).output
            assert loop.get_exception_handler() is loop.get_task_factory() is None
            return settings()

    with app:
        try:
            app.run_sync("refuse")
        except ProviderError:
            while_open = settings()
    with asyncio.Runner() as runner:  # `asyncio.run` would handle SIGINT itself.
        while_running = runner.get_loop().run_until_complete(stream())
    assert not structlog.is_configured()
    return while_open, while_running


if __name__ == "__main__":
    before = settings()
    during = use_thena(sys.argv[1])
    exec(sys.argv[2])
    for name in before:
        if any(each[name] != before[name] for each in (*during, settings())):
            print(name)
