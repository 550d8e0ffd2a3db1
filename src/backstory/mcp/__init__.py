"""The tools that a model calls, over MCP or in an agent framework. None can forget."""
