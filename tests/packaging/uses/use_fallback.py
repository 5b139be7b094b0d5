from thena_core import Agent, ProviderError, Thena
from thena_core.testing import ScriptedProvider

busy = ScriptedProvider(ProviderError("Overloaded.", retryable=True))
app = Thena(Agent("host", provider=busy), fallback=[ScriptedProvider("Hello.")])
assert app.run_sync("Hi.").output == "Hello."
