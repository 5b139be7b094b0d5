"""HTTP for Thena's providers: one pool, retries, timeouts, and streams read from raw bytes."""

from thena_http._client import Client
from thena_http._encoding import encode_arguments, encode_messages, encode_tools
from thena_http._errors import HttpError
from thena_http._exchange import Reader
from thena_http._provider import HttpProvider, embed_in_batches
from thena_http._settings import Http

__all__ = [
    "Client",
    "Http",
    "HttpError",
    "HttpProvider",
    "Reader",
    "embed_in_batches",
    "encode_arguments",
    "encode_messages",
    "encode_tools",
]
