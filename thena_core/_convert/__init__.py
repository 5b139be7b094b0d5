"""Annotations to JSON Schema, and JSON to typed values."""
