"""Talks to OpenTelemetry, whose failures must cost no run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Self

from opentelemetry import context, metrics, trace

from thena_core import Context, Usage, log_failure
from thena_otel import _content
from thena_otel._attributes import SCHEMA_URL, Attributes, error_type

_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [2**power / 100 for power in range(14)]


def _unchained(action: Callable[..., Any], *arguments: Any) -> Any:
    """The SDK logs its own failures with their context, which must not be the run's raw error."""
    try:
        raise LookupError("the run's own error is left out") from None
    except LookupError:
        return action(*arguments)


class Recorder:
    """The tracer and the instruments of one pair of providers."""

    def __init__(
        self, tracers: trace.TracerProvider, meters: metrics.MeterProvider, *, content: bool
    ) -> None:
        self.providers, self.content = (tracers, meters), content
        self.tracer = tracers.get_tracer("thena_otel", schema_url=SCHEMA_URL)
        meter = meters.get_meter("thena_otel", schema_url=SCHEMA_URL)
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            "Number of input and output tokens used.",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._seconds = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            "GenAI operation duration.",
            explicit_bucket_boundaries_advisory=_SECOND_BUCKETS,
        )
        self._logged: set[type] = set()

    def safely(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return _unchained(action, *arguments) if sys.exception() else action(*arguments)
        except Exception as error:
            if type(error) not in self._logged:
                self._logged.add(type(error))
                # Only the type: the message or the traceback could quote the run's own error.
                kind = type(error).__name__
                log_failure(f"OpenTelemetry failed with {kind}, so some telemetry is lost")
            return None

    def count(self, labels: Attributes, seconds: float, usage: Usage | None) -> None:
        self._seconds.record(seconds, labels)
        if usage:
            for kind, tokens in (("input", usage.input_tokens), ("output", usage.output_tokens)):
                if tokens is not None:
                    self._tokens.record(tokens, {**labels, "gen_ai.token.type": kind})


class Operation:
    """A span that is current for a `with` block.

    `start_as_current_span` would record the exception, unmasked and with its stack.
    """

    def __init__(
        self,
        recorder: Recorder,
        ctx: Context,
        name: str,
        attributes: Attributes,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    ) -> None:
        self._recorder, self._ctx = recorder, ctx
        attributes = {**attributes, "thena.run.id": ctx.run_id, "thena.node.id": ctx.node.id}
        started = recorder.safely(recorder.tracer.start_span, name, None, kind, attributes)
        self._span: trace.Span | None = started

    def __enter__(self) -> Self:
        if self._span is not None:
            self._token = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _stack: object) -> None:
        if self._span is not None:
            context.detach(self._token)
            if error is not None:
                self._recorder.safely(self._end_early, error)
            self._recorder.safely(self._span.end)

    def add(self, describe: Callable[..., Attributes], *arguments: Any) -> None:
        """`describe` is called only for a span that is sampled."""
        if (span := self._span) is not None and span.is_recording():
            self._recorder.safely(lambda: span.set_attributes(describe(*arguments)))

    def add_content(self, describe: Callable[..., Attributes], *arguments: Any) -> None:
        if self._recorder.content:
            self.add(describe, self._ctx, *arguments)

    def fail(self, kind: str, describe: Callable[[], str]) -> None:
        """`describe` gives masked content."""
        if (span := self._span) is not None and span.is_recording():
            said = self._recorder.safely(describe) if self._recorder.content else None
            span.set_attributes({"error.type": kind, "thena.status": "failed"})
            span.set_status(trace.StatusCode.ERROR, said)

    def _end_early(self, interruption: BaseException) -> None:
        status, _, error = self._ctx.ending(interruption)
        if error is None:
            self.add(lambda: {"thena.status": status})
        else:
            self.fail(error_type(error), lambda: _content.text(self._ctx, str(error)))
