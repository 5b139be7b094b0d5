from thena_core import Agent, Thena, loop
from thena_core.testing import ScriptedProvider

writer = Agent("writer", provider=ScriptedProvider("One.", "Two.", "Three."))
app = Thena(loop(writer, until=lambda ctx: False), budget={"max_chat_calls": 2})
result = app.run_sync("Count.")
assert (result.status, result.partial) == ("stopped", "Two.")
