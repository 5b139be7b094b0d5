"""An HTML and JSON report of each run."""

from thena_report._plugin import Report

__all__ = ["Report"]
