"""A conversation: one run for each line, with the state carried over."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from thena_cli._exits import ExitCode
from thena_cli._input import read_text
from thena_cli._session import Session
from thena_core import State, Thena


def converse(session: Session, app: Thena[Any]) -> ExitCode:
    at_terminal = sys.stdin.isatty()
    states: list[State | None] = [None]
    code = ExitCode.DONE
    for line in _typed(session, app.step.name) if at_terminal else _piped(session):
        if line.strip() == "/exit":
            break
        if line.strip() == "/undo":
            session.note("The last turn is forgotten." if states[1:] else "Nothing to undo.")
            states = states[:-1] or states
        elif line.strip():
            code = session.run(app, line, state=states[-1]) or code
            session.console.end_line()
            # Also after a failure: its tools may have acted, which the model has to know.
            states.append(session.state)
            if session.interrupts.received:
                if not at_terminal or session.interrupts.received is ExitCode.TERMINATED:
                    return session.interrupts.received
                session.interrupts.received = None
    return ExitCode.DONE if at_terminal else code  # A person has seen each failure.


def _piped(session: Session) -> Iterator[str]:
    while line := session.loop.beside(lambda: read_text(sys.stdin.readline)):
        yield line.rstrip("\n")


def _typed(session: Session, name: str) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # It gives `input` editing and a history.

        readline.parse_and_bind("set enable-bracketed-paste on")  # Pasted lines are one turn.
    session.note(f"Chat with {name}. Ctrl-C cancels a turn, /undo forgets one, and Ctrl-D ends.")
    while True:
        try:
            line = session.loop.beside(lambda: input("you> "))
        except EOFError:
            print()
            return
        except KeyboardInterrupt:
            if session.interrupts.received is ExitCode.TERMINATED:
                raise
            session.interrupts.received = None
            print()
        else:
            yield line
