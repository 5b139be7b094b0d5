"""What a conversation is made of."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs

from thena_core._convert.values import check_depth, parse_model_json, to_json
from thena_core._errors import ConfigError, ConversionError

T = TypeVar("T")


def copy_with(frozen: T, changes: dict[str, Any]) -> T:
    """`attrs.evolve` at a fraction of the cost, for checked values and a class without slots."""
    copy = object.__new__(type(frozen))
    object.__setattr__(copy, "__dict__", frozen.__dict__ | changes)
    return copy


@attrs.frozen
class Image:
    """A picture in a prompt or a tool's result."""

    data: bytes = attrs.field(
        validator=attrs.validators.instance_of(bytes), repr=lambda data: f"<{len(data)} bytes>"
    )
    media_type: str = "image/png"

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Image:
        import mimetypes

        # Python 3.11 does not know WebP.
        types = mimetypes.types_map | {".webp": "image/webp"}
        media_type = types.get(Path(path).suffix.lower(), "")
        if not media_type.startswith("image/"):
            raise ConfigError(
                f"{os.fspath(path)!r} is not named like an image. "
                "Use Image(data, media_type=...) to say what it is."
            )
        return cls(Path(path).read_bytes(), media_type)


Content = str | tuple[str | Image, ...]


def _encodable(text: str) -> str:
    """Lone surrogates, as in an undecodable file name, would make every later request fail."""
    return text.encode(errors="backslashreplace").decode()


def _checked(content: str | Image | Sequence[str | Image]) -> Content:
    if isinstance(content, str):
        return content if content.isascii() else _encodable(content)
    parts = content if isinstance(content, list | tuple) else (content,)
    if not all(isinstance(part, str | Image) for part in parts):
        raise ConversionError("content: expected text, an Image, or a list of those")
    return tuple(_encodable(part) if isinstance(part, str) else part for part in parts)


def to_content(value: object) -> Content:
    """What a model reads for a tool's result or a step's output."""
    if isinstance(value, str):
        return value
    parts = value if isinstance(value, list | tuple) else (value,)
    if any(isinstance(part, Image) for part in parts):
        return tuple(part if isinstance(part, str | Image) else to_json(part) for part in parts)
    return to_json(value)


@attrs.frozen(kw_only=True)
class ToolCall:
    """A model's wish to run a tool. With `problem` set it cannot run, and the model is told why."""

    id: str = ""
    name: str
    arguments: dict[str, Any] = attrs.field(factory=dict)
    source: Literal["native", "rescued"] = "native"
    problem: str | None = None

    @classmethod
    def parse(cls, *, id: str | None, name: str, arguments: object) -> ToolCall:
        """For providers: takes arguments as JSON text, as an object, or missing."""
        try:
            if isinstance(arguments, str):
                arguments = parse_model_json(arguments) if arguments.strip() else None
            else:
                check_depth(arguments)
            if arguments is not None and not isinstance(arguments, dict):
                raise ConversionError("not a JSON object")
        except ConversionError as error:
            return cls(id=id or "", name=name, problem=f"The arguments are {error}.")
        return cls(id=id or "", name=name, arguments=arguments or {})


@attrs.frozen(kw_only=True, slots=False)
class ToolResult:
    content: Content = attrs.field(converter=_checked)
    is_error: bool = False


@attrs.frozen(kw_only=True)
class Opaque:
    """What one provider needs back untouched, such as a signature, and no other may see."""

    provider: str
    data: Any


def _calls(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    return tuple(calls)


@attrs.frozen(kw_only=True, slots=False)
class Message:
    """One turn. `author` is the step that wrote it, or `None` for the caller's own messages."""

    role: Literal["system", "user", "assistant", "tool"]
    content: Content = attrs.field(default="", converter=_checked)
    tool_calls: tuple[ToolCall, ...] = attrs.field(default=(), converter=_calls)
    call_id: str | None = None
    is_error: bool = False
    author: str | None = None
    reasoning: str | None = None
    opaque: Opaque | None = None

    @property
    def text(self) -> str:
        """The content without its images."""
        if isinstance(content := self.content, str):
            return content
        return "\n\n".join(part for part in content if isinstance(part, str))

    @property
    def images(self) -> list[Image]:
        parts = () if isinstance(self.content, str) else self.content
        return [part for part in parts if isinstance(part, Image)]
