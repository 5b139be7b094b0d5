"""Test agents without a model, and providers against what the kernel expects of them."""

from thena_core.testing._scripted import ScriptedProvider, tool_call
from thena_core.testing._suite import ProviderSuite, in_a_loop

__all__ = ["ProviderSuite", "ScriptedProvider", "in_a_loop", "tool_call"]
