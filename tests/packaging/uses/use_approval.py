from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider, tool_call


def refund(amount: int) -> str:
    return "Refunded."


model = ScriptedProvider(tool_call("refund", amount=30))
app = Thena(Agent("support", provider=model, tools=[refund]), approval=["refund"])
[pending] = app.run_sync("Refund me.").pending
assert (pending.tool, pending.arguments) == ("refund", {"amount": 30})
