"""OpenTelemetry spans and metrics, by the GenAI semantic conventions."""

from thena_otel._otel import OTel

__all__ = ["OTel"]
