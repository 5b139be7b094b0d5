"""The model's tools. They take only text, so the model cannot choose a scope or a dataset."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from thena_core import ConversionError, Tool, ToolError, tool
from thena_memory._recalled import marked
from thena_memory._store import Hit

T = TypeVar("T")


def memory_tools(
    prefix: str,
    store: Callable[[str], Awaitable[object]],
    search: Callable[[str], Awaitable[list[Hit]]],
) -> list[Tool]:
    async def remember(text: str) -> str:
        """Store a fact for later conversations.

        Args:
            text: One fact, in a sentence that can be understood alone.
        """
        await _explained(store(text))
        return "Remembered."

    async def recall(query: str) -> str:
        """Search what was stored earlier, by meaning.

        Args:
            query: What you want to know.
        """
        hits = await _explained(search(query))
        return marked(hits) if hits else "Nothing relevant is stored."

    return [tool(remember, name=f"{prefix}remember"), tool(recall, name=f"{prefix}recall")]


async def _explained(operation: Awaitable[T]) -> T:
    try:
        return await operation
    except ConversionError as error:
        raise ToolError(str(error)) from error
