"""Let only the person who started `backstory ui` in.

The token is the first part of every path, and not a cookie, since a browser sends a cookie to
every other port of the same host as well.
"""

from secrets import compare_digest, token_urlsafe

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK = "127.0.0.1"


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
