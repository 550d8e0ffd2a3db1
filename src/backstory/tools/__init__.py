"""The tools that a model calls, over MCP or in an agent framework. None can forget."""

from backstory.tools.functions import INSTRUCTIONS, caller, make_tools

__all__ = ["INSTRUCTIONS", "caller", "make_tools"]
