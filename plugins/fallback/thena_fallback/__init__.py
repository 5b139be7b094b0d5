"""Another model when one is down or overloaded."""

from thena_fallback._fallback import Fallback

__all__ = ["Fallback"]
