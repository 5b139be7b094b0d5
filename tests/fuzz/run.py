"""Fuzz one of `targets.py` with atheris: `run.py NAME -max_total_time=60`."""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent))
OURS = ["thena_anthropic", "thena_core", "thena_http", "thena_ollama", "thena_redact"]
with atheris.instrument_imports(include=OURS):
    from targets import PIECES, TARGETS

name = sys.argv.pop(1)


def try_one(data):
    """The first byte is the size of the pieces. A byte from 128 up stands for a known piece."""
    pieces = PIECES[name]
    text = "".join(pieces[byte % len(pieces)] if byte > 127 else chr(byte) for byte in data[1:])
    try:
        TARGETS[name](text, data[0] % 40 + 1 if data else 1)
    except Exception:
        print(f"The input was {text!r}.")
        raise


atheris.Setup([*sys.argv, "-max_len=200", "-timeout=5", "-rss_limit_mb=1000"], try_one)
atheris.Fuzz()
