"""A program's own values as JSON, and what its steps change in them."""
