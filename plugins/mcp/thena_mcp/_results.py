"""Turns a server's result into what the model reads."""

from __future__ import annotations

import base64
import json
from typing import Any

from mcp import types

from thena_core import Image, ToolResult, to_json
from thena_mcp._secrets import Secrets

# A model server refuses the whole request over an image of another type.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXT_TYPES = ("application/json", "application/xml", "image/svg+xml")


def to_result(result: types.CallToolResult, secrets: Secrets) -> ToolResult:
    parts = [part for block in result.content for part in _parts(block)]
    if result.structured_content is not None and not _repeats_the_text(result):
        written = to_json(result.structured_content)
        for encoded in filter(None, map(_encoded, result.content)):
            written = written.replace(f'"{encoded}"', '"[the data above]"')
        parts.append(written)
    hide = secrets.hide if result.is_error else secrets.hide_keys
    parts = [hide(part) if isinstance(part, str) else part for part in parts]
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) < len(parts):
        return ToolResult(content=parts, is_error=result.is_error)
    nothing = "[The tool failed, and did not say why.]" if result.is_error else "[No content.]"
    return ToolResult(content="\n".join(texts) or nothing, is_error=result.is_error)


def _parts(block: types.ContentBlock) -> list[str | Image]:
    if isinstance(block, types.TextContent):
        return [block.text]
    if isinstance(block, types.ResourceLink):
        about = filter(None, (block.title or block.name, block.mime_type, block.description))
        return [f"[Link to the resource {block.uri}: {'; '.join(about)}]"]
    if not isinstance(block, types.EmbeddedResource):
        return [_binary(block.type.capitalize(), block.data, block.mime_type)]
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return [f"[Resource {resource.uri}]", resource.text]
    return [f"[Resource {resource.uri}]", _binary("Data", resource.blob, resource.mime_type)]


def _binary(what: str, encoded: str, media_type: str | None) -> str | Image:
    kind = (media_type or "no known type").partition(";")[0].lower().replace("/jpg", "/jpeg")
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        return f"[{what} ({kind}) that is not valid base64.]"
    if kind in _IMAGE_TYPES and data:
        return Image(data, kind)
    if kind.startswith("text/") or kind in _TEXT_TYPES:
        return data.decode(errors="replace")
    return f"[{what} ({kind}, {len(data)} bytes) that cannot be shown here.]"


def _encoded(block: types.ContentBlock) -> str | None:
    return getattr(block, "data", None) or getattr(getattr(block, "resource", None), "blob", None)


def _repeats_the_text(result: types.CallToolResult) -> bool:
    """Most servers send a value twice, and wrap one that is no object as `{"result": value}`."""
    value = result.structured_content
    forms = [value, *value.values()] if isinstance(value, dict) and len(value) == 1 else [value]
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if not texts:
        return False
    if texts in forms or any(text in forms for text in texts):
        return True
    values = list(map(_parsed, texts))
    return values in forms or any(each in forms for each in values)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
