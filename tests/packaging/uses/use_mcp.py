import sys

from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider, tool_call

SERVER = """
from mcp.server import MCPServer

server = MCPServer("sums")
server.add_tool(lambda a: int(a) + 1, name="next")
server.run()
"""

model = ScriptedProvider(tool_call("sums_next", a="2"), "Three.")
servers = {"sums": {"command": sys.executable, "args": ["-c", SERVER]}}
with Thena(Agent("counter", provider=model), mcp={"mcpServers": servers}) as app:
    assert app.run_sync("Count.").state.history[2].text == "3"
