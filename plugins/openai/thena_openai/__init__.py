"""OpenAI's Chat Completions API, and the servers that are compatible with it."""

from thena_openai._provider import OpenAI

__all__ = ["OpenAI"]
