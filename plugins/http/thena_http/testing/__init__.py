"""Test a provider without its service: a stand-in server, and the conformance suite over it."""

from thena_http.testing._standin import Server, chunks, drop, sse, stall, status
from thena_http.testing._suite import HttpProviderSuite

__all__ = ["HttpProviderSuite", "Server", "chunks", "drop", "sse", "stall", "status"]
