"""Serve one bank to its owner, on this machine alone."""

import html
import os
import secrets
import socket
import sys
import tempfile
import webbrowser
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode

import uvicorn

from backstory.bank import Bank
from backstory.core.errors import InvalidInput
from backstory.web.app import create_app
from backstory.web.guard import LOOPBACK, LoopbackGuard
from backstory.web.page import Visitor

_REDIRECT = '<!doctype html><meta http-equiv="refresh" content="0; url={}">'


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
        port, token = self._socket.getsockname()[1], secrets.token_urlsafe(16)
        query = f"?{urlencode({'project': project})}" if project else ""
        self.url = f"http://{LOOPBACK}:{port}/{token}/{query}"

        owner = Visitor(bank, may_write=True, owns_home=True)
        app = LoopbackGuard(create_app(lambda _: owner), port=port, token=token)
        # No access log: it would hold the token, and every search.
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_level="warning", proxy_headers=False
        )
        self._server = uvicorn.Server(config)

    def run(self, *, open_browser: bool = False) -> None:
        with self._socket, tempfile.TemporaryDirectory(prefix="backstory-ui-") as private:
            if open_browser and _has_desktop():
                # Through a private file, since other users can read a browser's arguments.
                door = Path(private, "open.html")
                door.write_text(_REDIRECT.format(html.escape(self.url)), encoding="utf-8")
                Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser over the link that was just printed."""
    return sys.platform in ("darwin", "win32") or bool(
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )
