"""Put the server together."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from backstory.core.errors import BackstoryError, InvalidInput, StoreError
from backstory.server import api, exports, metrics, pages
from backstory.server.auth import Auth
from backstory.server.errors import respond, response_for
from backstory.server.mcp import Mcp
from backstory.store.serving import JobQueue

THREADS = 128  # requests at work at once. Most of them wait, on the database or on a model

_ABOUT = """\
Each method of `backstory.Memory` is a route that takes its arguments as a JSON object. \
MCP is at `/mcp`, and takes the same token and the same query as the tools."""


def make_app(auth: Auth, jobs: JobQueue) -> FastAPI:
    mcp, registry = Mcp(auth), metrics.registry_of(jobs)

    @asynccontextmanager
    async def running(_app: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        async with mcp.running():
            yield

    app = FastAPI(
        title="backstory",
        version=version("backstory"),
        description=_ABOUT,
        lifespan=running,
        docs_url=None,  # those pages load their scripts from another site
        redoc_url=None,
    )
    app.include_router(api.routes(auth))
    app.include_router(exports.routes(auth))
    app.router.add_route("/mcp", mcp, include_in_schema=False)  # type: ignore[arg-type]
    app.mount(pages.PATH, pages.make_pages(auth))

    @app.get("/", include_in_schema=False)
    async def front_door() -> Response:
        return RedirectResponse(f"{pages.PATH}/")

    @app.get("/health", operation_id="health", responses={503: api.FAILURES[503]})
    def health() -> dict[str, str]:
        """Answers 200 while this replica can reach the store. Needs no token."""
        with auth.home.bank().open() as store:  # which also finds a schema that is too new
            store.inbox.pending()
        return {"status": "ok"}

    @app.get("/metrics", include_in_schema=False)
    def scrape() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    async def explain(_request: Request, error: Exception) -> Response:
        match error:
            case BackstoryError():
                return response_for(error, auth.home.path)
            case HTTPException(status_code=status, detail=detail, headers=headers):
                message = f"{detail}. /openapi.json lists this server's routes."
                return respond(status, InvalidInput, message, dict(headers or {}))
            case ClientDisconnect():
                return respond(400, InvalidInput, "The request was cut short.")
        closing = {"Connection": "close"}  # as uvicorn will, once it has logged the error
        return respond(500, StoreError, "The server failed. Its log has the cause.", closing)

    for kind in (BackstoryError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, explain)
    document = app.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    routes = {*document["paths"], "/mcp", "/metrics", "/openapi.json"}
    app.add_middleware(metrics.Measured, registry, routes)
    return app
