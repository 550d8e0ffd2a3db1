"""MCP over streamable HTTP, with no sessions: any replica can take any request."""

from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from functools import partial

from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from backstory.home import Home
from backstory.mcp.server import server_at
from backstory.mcp.tools import WRITING_TOOLS
from backstory.server.api import in_project
from backstory.server.auth import Auth
from backstory.server.errors import message_for
from backstory.server.limits import REQUEST_BYTES

# Without sessions, a request's tasks are started from its own, and so inherit this.
_home: ContextVar[Home] = ContextVar("home")


class Mcp:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        server = server_at(_home.get, partial(message_for, home=auth.home.path))
        server.turn = lambda tool: auth.queues.turn(
            _home.get().caller.bank, tool, writes=tool in WRITING_TOOLS
        )
        server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            max_request_body_size=REQUEST_BYTES,
            # Auth checks the host and the origin wherever no token does.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self._manager = server.session_manager

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        own = _home.set(in_project(await self._auth.admit(request), request))
        try:
            await self._manager.handle_request(scope, receive, send)
        finally:
            _home.reset(own)
