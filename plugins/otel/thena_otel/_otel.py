"""The plugin."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any, ClassVar

import attrs
from opentelemetry import metrics, trace

from thena_core import (
    ConfigError,
    Context,
    NextChat,
    NextStep,
    NextToolCall,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    hookimpl,
)
from thena_otel._recording import Recorder
from thena_otel._tracing import Tracing

# The API's own providers, which stand in until an SDK is set up, and record nothing.
_API_MODULES = ("opentelemetry.trace", "opentelemetry.metrics._internal")
_NO_METERS = metrics.NoOpMeterProvider()


@attrs.define(eq=False, kw_only=True)
class OTel:
    """Spans and metrics for each run. A provider that is not given is the global one."""

    # Outermost, so that what other plugins do, refuse or wait for is inside the spans.
    order: ClassVar[int] = -1000
    hook_order: ClassVar[dict[str, int]] = {
        # But a chat span is one real call: after fallback, the window, a cache and the budget.
        "thena_chat": 1000,
        # And these are just inside the journal, since what it replays does not happen again.
        "thena_turn": -99,
        "thena_tool_call": -99,
    }

    tracer_provider: trace.TracerProvider | None = None
    meter_provider: metrics.MeterProvider | None = None
    content: bool = False
    """Whether to add prompts, replies, tool input and output, and error messages, all masked."""

    _recorder: Recorder | None = attrs.field(default=None, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        for kind, provider in (("tracer", self.tracer_provider), ("meter", self.meter_provider)):
            if provider is not None and not hasattr(provider, f"get_{kind}"):
                raise ConfigError(
                    f"{kind}_provider takes OpenTelemetry's {kind.title()}Provider, "
                    f"not a {type(provider).__name__}."
                )
        if not isinstance(self.content, bool):
            raise ConfigError(f"content is True or False, not {self.content!r}.")

    @hookimpl
    def thena_step(self, ctx: Context, call_next: NextStep) -> Awaitable[Any]:
        tracing = self._tracing(ctx)
        return tracing.step(ctx, call_next) if tracing else call_next()

    @hookimpl(specname="thena_chat")
    def thena_turn(self, ctx: Context, request: Request, call_next: NextChat) -> Awaitable[Reply]:
        if tracing := self._tracing(ctx):
            tracing.begin_turn(ctx, request)
        return call_next(request)

    @hookimpl
    def thena_chat(self, ctx: Context, request: Request, call_next: NextChat) -> Awaitable[Reply]:
        tracing = self._tracing(ctx)
        return tracing.chat(ctx, request, call_next) if tracing else call_next(request)

    @hookimpl
    def thena_tool_call(
        self, ctx: Context, call: ToolCall, call_next: NextToolCall
    ) -> Awaitable[ToolResult]:
        tracing = self._tracing(ctx)
        return tracing.tool(ctx, call, call_next) if tracing else call_next(call)

    def _tracing(self, ctx: Context) -> Tracing | None:
        tracing = ctx.local(self, self._begin_run)
        # Two on one node would count each token twice.
        return tracing if tracing and ctx.plugin(OTel) is self else None

    def _begin_run(self) -> Tracing | None:
        """The global providers are looked up for each run, since an SDK may be set up late."""
        tracers = self.tracer_provider or trace.get_tracer_provider()
        meters = self.meter_provider or metrics.get_meter_provider()
        if type(meters).__module__ in _API_MODULES:
            if type(tracers).__module__ in _API_MODULES:
                return None
            meters = _NO_METERS  # The stand-in would keep every meter that it is asked for.
        if self._recorder is None or self._recorder.providers != (tracers, meters):
            self._recorder = Recorder(tracers, meters, content=self.content)
        return Tracing(self._recorder)
