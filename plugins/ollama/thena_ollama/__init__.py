"""Ollama, through its native API."""

from thena_ollama._provider import Ollama

__all__ = ["Ollama"]
