"""Runs a model in this process: `provider="local:HUB_NAME_OR_FOLDER"`."""

from thena_local._provider import Local

__all__ = ["Local"]
