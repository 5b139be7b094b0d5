"""Anthropic's Messages API, and the servers that are compatible with it."""

from thena_anthropic._provider import Anthropic

__all__ = ["Anthropic"]
