"""Let only the person who started `backstory ui` in.

The token is the first part of every path, and not a cookie, since a browser sends a cookie to
every other port of the same host as well.
"""

from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK = "127.0.0.1"


class LoopbackGuard:
    def __init__(self, app: ASGIApp, *, port: int, token: str) -> None:
        self._app, self._token = app, token
        suffix = "" if port == 80 else f":{port}"  # a browser leaves the usual port out
        self._hosts = {LOOPBACK + suffix, f"localhost{suffix}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(scope):
            await PlainTextResponse(refusal, 403)(scope, receive, send)
        else:
            await self._app({**scope, "root_path": f"/{self._token}"}, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        if host not in self._hosts:  # as when a site points its own name at this machine
            return f"This page answers only to the names {LOOPBACK} and localhost."
        is_read = scope["method"] in ("GET", "HEAD")
        if origin != f"http://{host}" and not (is_read and origin is None):
            return "That request did not come from this page, so nothing was done."
        given = scope["path"].removeprefix("/").partition("/")[0]
        if not compare_digest(given.encode(errors="replace"), self._token.encode()):
            return "Open the whole link that `backstory ui` printed. Each run has a new one."
        return None
