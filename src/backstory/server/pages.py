"""The web page, behind a login.

The cookie holds the token itself. So replicas share no sessions and no key, and revoking a token
signs its holders out.
"""

from typing import Any
from urllib.parse import parse_qsl, urlencode

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp

from backstory.core.errors import BackstoryError, Denied, InvalidInput
from backstory.home import Home
from backstory.server.auth import Auth
from backstory.server.errors import TooMany, message_for
from backstory.server.limits import REQUEST_BYTES
from backstory.web.app import create_app
from backstory.web.page import Field, from_our_pages, render

PATH = "/ui"
_SIGN_IN, _SIGN_OUT = "/sign-in", "/sign-out"
_COOKIE = "backstory"


def make_pages(auth: Auth) -> ASGIApp:
    def admit(request: Request) -> Home:
        from_our_pages(request)
        held = dict(parse_qsl(request.cookies.get(_COOKIE, "")))
        try:
            return auth.admit_as(request, held.get("token", ""), held.get("bank"))
        except (Denied, InvalidInput):
            raise HTTPException(303, headers={"Location": PATH + _SIGN_IN}) from None

    app = create_app(admit, sign_out=PATH + _SIGN_OUT)

    @app.get(_SIGN_IN)
    def ask(request: Request, bank: str = "") -> Response:
        return render(request, "sign_in", problem=None, bank=bank)

    @app.post(_SIGN_IN, dependencies=[Depends(from_our_pages)])
    def sign_in(request: Request, token: Field = "", bank: Field = "") -> Response:
        try:
            name = auth.admit_as(request, token.strip(), bank or None).bank().name
        except (Denied, InvalidInput) as refusal:
            response = render(request, "sign_in", problem=str(refusal), bank=bank)
            response.status_code = 403
            return response
        onward = RedirectResponse(f"{PATH}/", 303)
        held = urlencode({"token": token.strip(), "bank": name})
        # The browser's own word, since a proxy may have ended TLS without saying so.
        secure = request.headers.get("origin", str(request.url)).startswith("https:")
        onward.set_cookie(_COOKIE, held, path=PATH, secure=secure, httponly=True, samesite="lax")
        return onward

    @app.post(_SIGN_OUT, dependencies=[Depends(from_our_pages)])
    def sign_out() -> Response:
        onward = RedirectResponse(PATH + _SIGN_IN, 303)
        onward.delete_cookie(_COOKIE, path=PATH)
        return onward

    show: Any = app.exception_handlers[BackstoryError]

    def show_what_a_caller_may_know(request: Request, error: Exception) -> Any:
        message = message_for(error, auth.home.path)
        if isinstance(error, TooMany):
            return show(request, HTTPException(429, message, {"Retry-After": str(error.seconds)}))
        error.args = (message,)
        return show(request, error)

    app.add_exception_handler(BackstoryError, show_what_a_caller_may_know)
    return RequestBodyLimitMiddleware(app, REQUEST_BYTES)
