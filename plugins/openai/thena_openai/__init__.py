"""OpenAI's Responses and Chat Completions APIs, and the servers that are compatible with them."""

from thena_openai._provider import OpenAI

__all__ = ["OpenAI"]
