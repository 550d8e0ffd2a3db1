"""Serve one bank to its owner, on this machine alone."""

import os
import socket
import sys
import webbrowser
from secrets import compare_digest, token_urlsafe
from threading import Thread
from urllib.parse import urlencode

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from backstory.core.errors import InvalidInput
from backstory.home import Home
from backstory.local.repository import read_checkout
from backstory.web.app import create_app

LOOPBACK = "127.0.0.1"


class LocalServer:
    """It listens as soon as it is made, so its `url` can be opened before `run` is called."""

    def __init__(self, home: Home, *, port: int = 0, project: str | None = None) -> None:
        try:
            self._socket = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InvalidInput(
                f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                "Give another, or leave out --port to get a free one."
            ) from None
        self._port, self._project = self._socket.getsockname()[1], project
        self._guard = LoopbackGuard(create_app(lambda _: _as_checked_out(home)), self._port)
        self.url = self._link(self._guard.token)
        # No access log: it would hold the token, and every search.
        config = uvicorn.Config(
            self._guard, lifespan="off", ws="none", log_level="warning", proxy_headers=False
        )
        self._server = uvicorn.Server(config)

    def open_browser(self) -> None:
        """Only on a desktop: elsewhere a text browser would cover the link that was printed."""
        if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            link = self._link(self._guard.ticket())
            Thread(target=webbrowser.open, args=[link], daemon=True).start()

    def run(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    def _link(self, secret: str) -> str:
        query = f"?{urlencode({'project': self._project})}" if self._project else ""
        return f"http://{LOOPBACK}:{self._port}/{secret}/{query}"


def _as_checked_out(home: Home) -> Home:
    """The person may change branch while the page is open."""
    checkout = home.caller.checkout
    return home.for_caller(checkout=read_checkout(checkout.folder)) if checkout else home


class LoopbackGuard:
    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app, self.token = app, token_urlsafe(16)
        self._ticket: str | None = None
        suffix = "" if port == 80 else f":{port}"  # a browser leaves the usual port out
        self._hosts = {LOOPBACK + suffix, f"localhost{suffix}"}

    def ticket(self) -> str:
        """It stands in for the token once, in a browser's arguments, which other users can read."""
        self._ticket = token_urlsafe(16)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._choose(scope)({**scope, "root_path": f"/{self.token}"}, receive, send)

    def _choose(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        if host not in self._hosts:  # as when a site points its own name at this machine
            return _refusal(f"This page answers only to the names {LOOPBACK} and localhost.")
        is_read = scope["method"] in ("GET", "HEAD")
        if origin != f"http://{host}" and not (is_read and origin is None):
            return _refusal("That request did not come from this page, so nothing was done.")
        given = scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if compare_digest(given, self.token.encode()):
            return self._app
        if self._ticket and compare_digest(given, self._ticket.encode()):
            self._ticket = None
            return RedirectResponse(f"/{self.token}/?{scope['query_string'].decode()}", 303)
        return _refusal("Open the whole link that `backstory ui` printed. Each run has a new one.")


def _refusal(reason: str) -> ASGIApp:
    return PlainTextResponse(reason, 403)
