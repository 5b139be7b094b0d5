"""Runs in processes of its own.

qdrant-edge holds the GIL through every call, an index build of many seconds included, so no
thread could keep it from stopping the application's event loop.
"""
