"""Spreads runs over many machines: workers `Serve` apps, and any process drives their `Runs`."""

from thena_temporal._client import Runs
from thena_temporal._results import RunError
from thena_temporal._serve import Serve

__all__ = ["RunError", "Runs", "Serve"]
