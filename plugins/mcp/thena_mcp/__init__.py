"""Tools from MCP servers, over stdio and streamable HTTP."""

from thena_mcp._plugin import MCP, MCPError

__all__ = ["MCP", "MCPError"]
