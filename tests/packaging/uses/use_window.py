from thena_core import Agent, Message, State, Thena
from thena_core.testing import ScriptedProvider

model = ScriptedProvider("Hello.")
chat = [Message(role=role, content="Hi.") for role in ("user", "assistant") * 20]
Thena(Agent("host", provider=model), window={"max_messages": 8}).run_sync("Hi.", state=State(chat))
assert len(model.requests[0].messages) <= 8
