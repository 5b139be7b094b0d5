"""The values that agents, providers and plugins hand to each other.

Those that every turn makes have no slots, as attrs fills a frozen class's `__dict__` sooner.
"""
