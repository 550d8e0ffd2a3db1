"""The application. It keeps no state, and leaves it to its caller to say who may come in."""

from collections.abc import Callable
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint

from backstory.core.errors import BackstoryError, InvalidInput, NotFound
from backstory.home import Home
from backstory.web import actions, lookups
from backstory.web.page import render

_HEADERS = {
    # The second line of defence: were remembered HTML to slip through, it could do nothing.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def create_app(admit: Callable[[Request], Home], *, sign_out: str | None = None) -> FastAPI:
    """The pages, to be served as they are or mounted under any prefix.

    `admit` is called in a thread for every request but those for the style sheet, script and
    icon. It gives the home as that caller may use it, or refuses by raising an `HTTPException`,
    which may redirect to a login. With `sign_out`, every page has a button that posts to that URL.
    """
    app = FastAPI(openapi_url=None)
    app.state.admit, app.state.sign_out = admit, sign_out
    for module in (lookups, actions):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("backstory.web", "static")]))
    for kind in (BackstoryError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(BaseHTTPMiddleware, dispatch=_with_headers)
    return app


async def _with_headers(request: Request, respond: RequestResponseEndpoint) -> Response:
    response = await respond(request)
    response.headers.update(_HEADERS)
    # What is forgotten must not live on in a browser's cache. Only static files have an ETag.
    response.headers["Cache-Control"] = "no-cache" if "etag" in response.headers else "no-store"
    return response


def _explain(request: Request, error: Exception) -> Response:
    """The one place where an error becomes a page."""
    status, message = 503, str(error)
    match error:
        case HTTPException():
            status = error.status_code
            message = "There is no such page." if status == 404 else error.detail
        case RequestValidationError():
            status = 400
            message = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
        case NotFound():
            status = 404
        case InvalidInput():
            status = 400
    response = render(request, "error", title=HTTPStatus(status).phrase, message=message)
    response.status_code = status
    response.headers.update(getattr(error, "headers", None) or {})
    return response
