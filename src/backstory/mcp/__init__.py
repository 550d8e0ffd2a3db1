"""The MCP server. It offers no way to forget: that takes a person."""

from backstory.mcp.server import build_server

__all__ = ["build_server"]
