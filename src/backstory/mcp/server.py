"""The MCP server. Some clients wait only a second for it, so the library loads on first call."""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any

from mcp.server import CallNext, HandlerResult, MCPServer, ServerRequestContext
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool as ListedTool
from mcp.types import ToolAnnotations

from backstory.core.errors import BackstoryError, InvalidInput
from backstory.mcp.tools import INSTRUCTIONS, WRITING_TOOLS, Tool, check_names, make_tools

if TYPE_CHECKING:
    from backstory.home import Home

_session_id: ContextVar[str | None] = ContextVar("session_id", default=None)
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)


class _Server(MCPServer[None]):
    tools: dict[str, Tool]
    turn: Callable[[str], AbstractAsyncContextManager[object]]  # a call of that tool waits for it

    async def list_tools(self) -> list[ListedTool]:
        """Every request to the model carries the schemas, and an empty default tells it nothing."""
        listed = await super().list_tools()
        for tool in listed:
            for argument in tool.input_schema["properties"].values():
                if not argument.get("default", True):
                    del argument["default"]
        return listed

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """The SDK drops a misnamed argument, and the tool would then answer another question."""
        try:
            if name in self.tools:
                check_names(self.tools[name], arguments)
        except InvalidInput as error:
            raise ToolError(str(error)) from None
        async with self.turn(name):
            return await super().call_tool(name, arguments, context)


def build_server(bank: str | None = None) -> MCPServer[None]:
    """For the project of the working folder."""

    def open_home() -> "Home":
        from backstory.home import Home
        from backstory.llm.embeddings import Embedder
        from backstory.local.repository import working_checkout

        Embedder.runs_apart = True  # each open session has a server, and it is mostly idle
        return Home().for_caller(checkout=working_checkout(), bank=bank)

    return server_at(open_home)


def server_at(
    open_home: Callable[[], "Home"], explain: Callable[[Exception], str] = str
) -> _Server:
    """`explain` words an error for the caller."""

    def in_session() -> "Home":
        return open_home().for_caller(is_agent=True, session_id=_session_id.get())

    tools = make_tools(in_session)
    server = _Server(
        "backstory", instructions=INSTRUCTIONS, log_level="WARNING", middleware=[_know_caller]
    )
    server.tools = {tool.__name__: tool for tool in tools}
    server.turn = nullcontext
    for tool in tools:
        annotations = _ADDS if tool.__name__ in (*WRITING_TOOLS, "memory_reflect") else _READS
        server.tool(annotations=annotations, structured_output=False)(_explaining(tool, explain))

    @server.prompt()
    def reflect(scope: str = "", since: str = "", template: str = "") -> str:
        """Reflect on this session, or on a period, with your own model."""
        from backstory.reflect.operations import reflection_prompt

        try:
            return reflection_prompt(in_session(), scope or None, since or None, template or None)
        except BackstoryError as error:
            return f"Tell the user that backstory cannot reflect: {explain(error)}"

    return server


async def _know_caller(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """Codex names its session in each request, and Claude Code in the environment."""
    named = dict(ctx.meta or {}).get("sessionId")
    _session_id.set(named if isinstance(named, str) else os.environ.get("CLAUDE_CODE_SESSION_ID"))
    return await call_next(ctx)


def _explaining(tool: Tool, explain: Callable[[Exception], str]) -> Tool:
    """The SDK hides the message of any error but its own."""

    @wraps(tool)
    async def explained(**arguments: object) -> str:
        try:
            return await tool(**arguments)
        except (BackstoryError, OSError) as error:
            raise ToolError(explain(error)) from error

    return explained
