from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider

app = Thena(Agent("host", provider=ScriptedProvider("Hello.")), otel=True)
assert app.run_sync("Hi.").output == "Hello."
