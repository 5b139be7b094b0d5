"""The values that agents, providers and plugins hand to each other."""
