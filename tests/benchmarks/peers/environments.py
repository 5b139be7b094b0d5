"""The contenders, and an environment for each."""

import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thena" / "peers"
SDK = "openai[aiohttp]"


class Contender(NamedTuple):
    title: str
    needs: list[str]
    peer: bool = True


# By the name of the file in contenders/.
CONTENDERS = {
    "floor": Contender("floor", ["aiohttp", "orjson"], peer=False),
    "thena": Contender("Thena", ["thena-openai"], peer=False),
    "thena_observed": Contender(
        "Thena, all on",
        ["thena-openai", "thena-redact", "thena-budget", "thena-log", "thena-report"],
        peer=False,
    ),
    "agno": Contender("agno", ["agno[openai]", SDK]),
    "strands": Contender("strands-agents", ["strands-agents[openai]", SDK]),
    "openai_agents": Contender("openai-agents", ["openai-agents", SDK]),
    "pydantic_ai": Contender("pydantic-ai", ["pydantic-ai-slim[openai]", SDK]),
    "langgraph": Contender("LangGraph", ["langgraph", "langchain-openai", SDK]),
}
HARNESS_NEEDS = ["aiohttp", "orjson", "matplotlib"]  # For the server and the chart.

# A process gets these variables and no others, so no key, proxy or exporter of the caller's.
VARIABLES = {
    "PYTHONPATH": str(ROOT / "tests" / "benchmarks"),
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",  # strands-agents
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0]


def folders(needs):
    """Ours, and those of ours that they need: none may be looked up in a registry."""
    for name in map(name_of, needs):
        if name.startswith("thena-"):
            folder = ROOT if name == "thena-core" else ROOT / "plugins" / name[len("thena-") :]
            project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
            yield folder
            yield from folders(project["dependencies"])


def prepare(place, needs):
    """Returns the environment's Python. uv builds a folder's wheel anew at each install."""
    print(f"Installing {', '.join(needs)}", file=sys.stderr)
    python, uv = place / "bin" / "python", ["uv", "--quiet", "--no-python-downloads"]
    wanted = [*set(folders(needs)), *(need for need in needs if not need.startswith("thena-"))]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, place], check=True)
    options = ["--python", python, "--exact", "--upgrade", "--compile-bytecode"]
    subprocess.run([*uv, "pip", "install", *options, *wanted], check=True)
    return python


def versions(python, needs):
    sites = [str(site) for site in python.parents[1].glob("lib/*/site-packages")]
    names = map(name_of, needs)
    return [
        f"{n} {each.version}" for n in names for each in metadata.distributions(name=n, path=sites)
    ]
