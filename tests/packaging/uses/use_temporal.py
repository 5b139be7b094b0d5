from thena_core import Agent, ConfigError, Thena
from thena_core.testing import ScriptedProvider
from thena_temporal import Serve

apps = {"host": Thena(Agent("host", provider=ScriptedProvider()), journal=True)}
config = Serve(apps, shared_disk=True).configure_worker({})
assert config["workflows"] and config["activities"]
try:
    Serve(apps)
except ConfigError as error:
    assert "SQLite" in str(error)
else:
    raise AssertionError("An SQLite journal was taken for a shared one.")
