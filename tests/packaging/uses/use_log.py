import io
from contextlib import redirect_stderr

from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider

host = Agent("host", provider=ScriptedProvider("Hello.", "Hello."))
for style in ("verbose", "json"):
    with redirect_stderr(io.StringIO()) as console, Thena(host, log=style) as app:
        app.run_sync("Hi.")
    assert "host" in console.getvalue()
