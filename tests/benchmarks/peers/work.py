"""The rows of the table."""

from typing import NamedTuple


class Work(NamedTuple):
    title: str
    measure: str  # The function of measure.py that takes the figure.
    unit: str
    turns: int
    runs: int = 1
    at_once: int = 1
    tools: int = 8
    result_bytes: int = 20
    tokens: int = 5
    stream: bool = False
    rounds: int = 7
    # The peers' transport under the OpenAI SDK: aiohttp runs faster, and httpx loads faster.
    aiohttp: bool = True
    seconds: float = 0.5  # A round repeats its runs for this much CPU, so that none is too short.

    @property
    def prompt(self):
        return f"{self.turns} {self.tokens}"

    @property
    def result(self):
        return "x" * self.result_bytes

    @property
    def calls(self):
        """The name, key and limit of each call that the server asks for."""
        return [(f"lookup{turn % self.tools}", f"k{turn}", 3) for turn in range(self.turns)]


WORK = {
    "turns": Work("5 tool turns, 20 at once: CPU a run", "cpu", "ms", 5, runs=60, at_once=20),
    "long": Work("60 turns, 2 KB results: CPU a run", "cpu", "ms", 60, result_bytes=2000),
    "stream": Work("2,000 streamed tokens: CPU a run", "cpu", "ms", 0, tokens=2000, stream=True),
    "start": Work("process start to first answer", "start", "ms", 1, rounds=5, aiohttp=False),
    "memory": Work(
        "1,000 in flight: memory a run", "memory", "KB", 2, runs=1000, at_once=1000, rounds=2
    ),
}
