"""What the GenAI conventions call the things that Thena knows. None of it is content."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from thena_core import Context, Provider, ProviderError, Reply, Request, ToolCall

Attributes = dict[str, Any]

SCHEMA_URL = "https://opentelemetry.io/schemas/1.41.0"

_SAMPLING = {
    "temperature": ("gen_ai.request.temperature", float),
    "top_p": ("gen_ai.request.top_p", float),
    "top_k": ("gen_ai.request.top_k", float),
    "seed": ("gen_ai.request.seed", int),
    "max_tokens": ("gen_ai.request.max_tokens", int),
    "stop": ("gen_ai.request.stop_sequences", tuple),
}


def of_step(ctx: Context) -> tuple[str, Attributes]:
    kind, name = ctx.node.kind, ctx.node.name
    if kind in ("agent", "workflow"):
        operation = f"invoke_{kind}"
        return f"{operation} {name}", {
            "gen_ai.operation.name": operation,
            f"gen_ai.{kind}.name": name,
        }
    # The conventions have no word for a loop, a fan-out or a function.
    return (kind if name == kind else f"{kind} {name}"), {}


def of_tool(ctx: Context, name: str, call: ToolCall) -> tuple[str, Attributes]:
    # A server's id is no content, but one that a model wrote into its text could be anything.
    call_id = {"gen_ai.tool.call.id": call.id} if call.source == "native" else {}
    return f"execute_tool {name}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        **({"gen_ai.agent.name": ctx.agent.name} if ctx.agent else {}),
        **call_id,
    }


def of_provider(provider: Provider) -> Attributes:
    """These have few values, so they also label the metrics."""
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider.name,
        "gen_ai.request.model": provider.model,
    }
    address = getattr(provider, "base_url", None)
    if isinstance(address, str) and (url := urlsplit(address)).hostname:
        attributes["server.address"] = url.hostname
        attributes["server.port"] = url.port or (443 if url.scheme == "https" else 80)
    return attributes


def of_request(request: Request, provider: Provider) -> Attributes:
    defaults = getattr(provider, "sampling", None)
    chosen = (request.sampling.over(defaults) if defaults else request.sampling).chosen()
    attributes = {
        key: as_(chosen[name]) for name, (key, as_) in _SAMPLING.items() if name in chosen
    }
    if request.on_text:
        attributes["gen_ai.request.stream"] = True
    if request.output_schema:
        attributes["gen_ai.output.type"] = "json"
    return attributes


def of_reply(reply: Reply) -> Attributes:
    usage = reply.usage
    attributes = {
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": (reply.finish_reason,),
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "thena.cost_usd": usage.cost_usd,
    }
    return {key: value for key, value in attributes.items() if value is not None}


def error_type(error: BaseException) -> str:
    if isinstance(error, ProviderError) and error.status:
        return str(error.status)
    return type(error).__qualname__
