"""Serve one bank to its owner, on this machine alone."""

import os
import socket
import sys
import webbrowser
from threading import Thread
from urllib.parse import urlencode

import uvicorn

from backstory.bank import Bank
from backstory.core.errors import InvalidInput
from backstory.web.app import create_app
from backstory.web.guard import LOOPBACK, LoopbackGuard
from backstory.web.page import Visitor


class LocalServer:
    """It listens as soon as it is made, so its `url` can be opened before `run` is called."""

    def __init__(self, bank: Bank, *, port: int = 0, project: str | None = None) -> None:
        try:
            self._socket = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InvalidInput(
                f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                "Give another, or leave out --port to get a free one."
            ) from None
        self._port, self._project = self._socket.getsockname()[1], project
        owner = Visitor(bank, may_write=True, owns_home=True)
        self._guard = LoopbackGuard(create_app(lambda _: owner), self._port)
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
