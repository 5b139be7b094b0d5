"""The OpenAI SDK's client, as every peer is given it."""

import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient, DefaultAsyncHttpxClient

TIMEOUT = 600  # The default gives a connection 5 s, which a burst of 1,000 runs can outlast.


def http_client(work):
    limits = httpx2.Limits(max_connections=2000, keepalive_expiry=TIMEOUT)
    return (DefaultAioHttpClient if work.aiohttp else DefaultAsyncHttpxClient)(limits=limits)


def openai_client(url, work):
    return AsyncOpenAI(
        base_url=f"{url}/v1", api_key="none", timeout=TIMEOUT, http_client=http_client(work)
    )
