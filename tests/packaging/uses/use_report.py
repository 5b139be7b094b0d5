from pathlib import Path

from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider

with Thena(Agent("host", provider=ScriptedProvider("Good morning.")), report=True) as app:
    app.run_sync("Hi.", run_id="first")
page = Path("report/first/index.html").read_text(encoding="utf-8")
assert "Good morning." in page
assert "<style" in page
