"""The ways in: `Thena` and `Run`."""
