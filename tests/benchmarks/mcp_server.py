"""The benchmarks' tools over stdio: `mcp_server.py TOOLS RESULT_CHARS`."""

import sys

from mcp.server import MCPServer
from peers.tools import make_tools

server = MCPServer("lookups")
for tool in make_tools(int(sys.argv[1]), "x" * int(sys.argv[2])):
    server.add_tool(tool, structured_output=False)
server.run()
