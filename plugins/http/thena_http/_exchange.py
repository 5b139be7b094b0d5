"""One attempt: a request is sent, and its answer is read."""

from __future__ import annotations

import asyncio
import codecs
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import aiohttp
import orjson
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from thena_http._errors import HttpError, inner_error, refusal
from thena_http._framing import framing_for
from thena_http._pool import Pool, Silence
from thena_http._settings import Http, public

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_MAX_REDIRECTS = 5
_MAX_ERROR_BYTES = 65_536
_DRAIN_SECONDS = 0.25
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError)


class Reader(Protocol[T_co]):
    """Builds one attempt's result from the JSON documents of the answer."""

    def feed(self, document: Any) -> None:
        """Take the whole body, or one event or line of a stream."""

    def finish(self, whole: bool) -> T_co | None:
        """The result, or `None` if the answer was cut. `whole`: one document, or `[DONE]` came."""


class JsonBody(aiohttp.Payload):
    """aiohttp warns of `bytes` above 1 MB, and writes a `BytesIO` in many small pieces."""

    def __init__(self, encoded: bytes) -> None:
        super().__init__(encoded, content_type="application/json")
        self._encoded = encoded

    @property
    def size(self) -> int:
        return len(self._encoded)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._encoded.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        await writer.write(self._encoded)


async def exchange(
    pool: Pool,
    method: str,
    url: URL,
    body: JsonBody | None,
    options: dict[str, Any],
    http: Http,
    reader: Reader[T],
) -> T:
    response = None
    try:
        with Silence(pool, http.silence_timeout) as silence:
            for _ in range(_MAX_REDIRECTS + 1):
                response = await pool.session.request(method, url, data=body, **options)
                try:
                    if response.status < 300:
                        return await _read(response, reader, http, silence)
                    url = await _redirect_target(response, url)
                finally:
                    if not response.closed:
                        response.release()
            raise HttpError(f"redirected more than {_MAX_REDIRECTS} times")
    except (aiohttp.ClientError, OSError) as error:
        if silence.expired:
            message = f"timed out: silent for {http.silence_timeout:g} s (silence_timeout)"
            raise HttpError(message, retryable=True, code="silent") from None
        raise _broken(error, http, answered=response is not None) from None


def _broken(error: Exception, http: Http, *, answered: bool) -> HttpError:
    if isinstance(error, aiohttp.ClientSSLError):
        return HttpError(f"failed the TLS check: {error}. To trust a private CA, set ca_file.")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return HttpError(
            f"was refused by the proxy with {error.status}",
            status=error.status,
            retryable=error.status >= 500,
        )
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return HttpError(
            f"cannot be reached, as the proxy is down: {error.strerror}", retryable=True
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        return HttpError(f"cannot be reached: {error.strerror}", retryable=True, code="unreachable")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        message = f"timed out: no connection in {http.connect_timeout:g} s (connect_timeout)"
        return HttpError(message, retryable=True, code="unreachable")
    if isinstance(error, aiohttp.ClientResponseError):
        return HttpError("did not answer in HTTP. Check the port, and http:// against https://.")
    message = f"dropped the connection ({type(error).__name__})"
    return HttpError(message, retryable=True, code="cut" if answered else "dropped")


async def _redirect_target(response: aiohttp.ClientResponse, url: URL) -> URL:
    """Where to send the request next. Any other failing status is raised."""
    status, location = response.status, response.headers.get("location")
    if status >= 400 or not location:
        body = b""
        with suppress(aiohttp.ClientError):  # The status is known, whatever happens to the body.
            while len(body) < _MAX_ERROR_BYTES and (chunk := await response.content.readany()):
                body += chunk
        raise refusal(status, response.headers, body[:_MAX_ERROR_BYTES])
    try:
        target = url.join(URL(location))
        same_origin = (target.scheme, target.host, target.port) == (url.scheme, url.host, url.port)
    except ValueError:
        raise HttpError(f"answered {status} with a broken Location", status=status) from None
    if same_origin and status in (307, 308):
        return target
    # Neither the key nor the prompt goes to a server that the application did not name.
    raise HttpError(
        f"answered {status}, pointing to {public(target)}. If you trust that, put it in base_url.",
        status=status,
    )


async def _read(
    response: aiohttp.ClientResponse, reader: Reader[T], http: Http, silence: Silence
) -> T:
    framing, content = framing_for(response.headers.get("content-type", "")), response.content
    chunks, size, whole = [], 0, framing is None
    while chunk := await content.readany():
        size += len(chunk)
        if size > http.max_reply_bytes:
            raise HttpError(f"sent more than {http.max_reply_bytes:,} bytes (max_reply_bytes)")
        if framing is None:
            chunks.append(chunk)
        elif whole := _feed(reader, framing.feed(chunk), None):
            await _drain(content)
            break
        if content.at_eof():
            break
        silence.heard()
    if not size and (response.status == 204 or response.method == "HEAD"):
        _feed(reader, [b"{}"], response.status)  # These never have a body.
        whole = True
    elif framing is None:
        _feed(reader, [b"".join(chunks).removeprefix(codecs.BOM_UTF8)], response.status)
    elif not whole:
        whole = _feed(reader, framing.end(), None)
    try:
        result = reader.finish(whole)
    except _WRONG_SHAPE as error:
        raise _wrong_shape(error) from None
    if result is None:
        raise HttpError("ended its answer before it was complete", retryable=True, code="cut")
    return result


async def _drain(content: aiohttp.StreamReader) -> None:
    """The end of the body is due now, and reading it lets the connection be used again."""
    if not content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await content.readany()


def _feed(reader: Reader[Any], documents: list[bytes], status: int | None) -> bool:
    """Whether a stream has said that it is over. `status` is given for a whole body."""
    for raw in documents:
        if raw == b"[DONE]":
            return True
        try:
            document = orjson.loads(raw)
            if document.get("error") or document.get("object") == "error":
                raise inner_error(document)
            reader.feed(document)
        except orjson.JSONDecodeError:
            if status is None or raw.startswith(b"{") or not raw:
                raise HttpError(
                    "sent JSON that is cut or broken", retryable=True, code="cut"
                ) from None
            raise refusal(status, {}, raw[:_MAX_ERROR_BYTES]) from None
        except _WRONG_SHAPE as error:
            raise _wrong_shape(error) from None
    return False


def _wrong_shape(error: Exception) -> HttpError:
    return HttpError(
        f"sent JSON of an unexpected shape ({type(error).__name__}: {error}). Check base_url."
    )
