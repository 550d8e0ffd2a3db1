"""Prometheus metrics. No label names a bank or a token: they are private, and may be millions."""

import math
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from backstory.core.errors import StoreError
from backstory.store.serving import JobQueue

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)


def registry_of(jobs: JobQueue) -> CollectorRegistry:
    def waiting() -> float:
        try:
            return jobs.waiting()
        except StoreError:
            return math.nan

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    gauge = Gauge("backstory_banks_waiting", "Banks that await a worker.", registry=registry)
    gauge.set_function(waiting)
    return registry


class Measured:
    """Middleware. A request to any path but `routes` counts as one for the page."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, routes: set[str]) -> None:
        self._app, self._routes = app, routes
        self._requests = Counter(
            "backstory_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "backstory_request_seconds",
            "Time taken to answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route = scope["path"] if scope["path"] in self._routes else "page"
        status, started = 500, time.perf_counter()

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            self._requests.labels(route, status).inc()
            self._seconds.labels(route).observe(time.perf_counter() - started)
