"""Masks secrets in what observers see."""

from thena_redact._plugin import Redact, redact_secrets

__all__ = ["Redact", "redact_secrets"]
