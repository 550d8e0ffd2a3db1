"""The MCP server. Some clients wait only a second for it, so the library loads on first call."""

import os
from collections.abc import Awaitable, Callable
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any

from mcp.server import CallNext, HandlerResult, MCPServer, ServerRequestContext
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from backstory.core.errors import BackstoryError
from backstory.local.layout import GLOBAL
from backstory.mcp.tools import INSTRUCTIONS, caller, make_tools

if TYPE_CHECKING:
    from backstory.home import Place

_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)


class _Server(MCPServer[None]):
    parameters: dict[str, list[str]]

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """The SDK drops a misnamed argument, and the tool would then answer another question."""
        known = self.parameters.get(name, list(arguments))
        if unknown := arguments.keys() - set(known):
            raise ToolError(f"{name} takes no {min(unknown)!r}. It takes: {', '.join(known)}.")
        return await super().call_tool(name, arguments, context)


def build_server(bank: str | None = None) -> MCPServer[None]:
    """For the project of the working folder."""

    def locate(create: bool) -> "Place":
        from backstory.home import Home, Place

        place = Home().locate(bank=bank, create=create)
        return Place(place.bank, place.project or GLOBAL, place.branch)

    return server_at(locate)


def server_at(
    locate: Callable[[bool], "Place"], explain: Callable[[Exception], str] = str
) -> MCPServer[None]:
    """`locate` is as for `make_tools`. `explain` words an error for the caller."""
    tools = make_tools(locate)
    server = _Server(
        "backstory", instructions=INSTRUCTIONS, log_level="WARNING", middleware=[_know_caller]
    )
    server.parameters = {tool.__name__: list(signature(tool).parameters) for tool in tools}
    for tool in tools:
        annotations = (
            _ADDS
            if tool.__name__ in ("memory_capture", "memory_supersede", "memory_reflect")
            else _READS
        )
        server.tool(annotations=annotations, structured_output=False)(_explaining(tool, explain))

    @server.prompt()
    def reflect(scope: str = "", since: str = "", template: str = "") -> str:
        """Reflect on this session, or on a period, with your own model."""
        try:
            place = locate(False)
            return place.bank.reflector(
                scope=scope or None,
                project=place.project_beside(scope),
                since=since or None,
                caller=caller.get(),
            ).prompt(template or None)
        except BackstoryError as error:
            return f"Tell the user that backstory cannot reflect: {explain(error)}"

    return server


async def _know_caller(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """Codex names its session in each request, and Claude Code in the environment."""
    named = dict(ctx.meta or {}).get("sessionId")
    caller.set(named if isinstance(named, str) else os.environ.get("CLAUDE_CODE_SESSION_ID"))
    return await call_next(ctx)


def _explaining(
    tool: Callable[..., Awaitable[str]], explain: Callable[[Exception], str]
) -> Callable[..., Awaitable[str]]:
    """The SDK hides the message of any error but its own."""

    @wraps(tool)
    async def explained(**arguments: object) -> str:
        try:
            return await tool(**arguments)
        except (BackstoryError, OSError) as error:
            raise ToolError(explain(error)) from error

    return explained
