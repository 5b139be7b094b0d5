"""HTTP for Thena's providers: one pool, retries, timeouts, and streams read from raw bytes."""

from thena_http._client import Client
from thena_http._encoding import add_extra, encode_arguments, encode_messages, encode_tools
from thena_http._errors import HttpError, inner_error
from thena_http._exchange import Reader
from thena_http._expendable import Expendable
from thena_http._history import sendable_id, sendable_name, tidied
from thena_http._parts import (
    Part,
    message_of,
    parts_of,
    past_stale_reasoning,
    without_stale_reasoning,
)
from thena_http._provider import HttpProvider, embed_in_batches
from thena_http._settings import Http

__all__ = [
    "Client",
    "Expendable",
    "Http",
    "HttpError",
    "HttpProvider",
    "Part",
    "Reader",
    "add_extra",
    "embed_in_batches",
    "encode_arguments",
    "encode_messages",
    "encode_tools",
    "inner_error",
    "message_of",
    "parts_of",
    "past_stale_reasoning",
    "sendable_id",
    "sendable_name",
    "tidied",
    "without_stale_reasoning",
]
