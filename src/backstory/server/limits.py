"""How much, and how often, a caller may send."""

import math
import threading
import time
from collections.abc import AsyncIterator, Hashable

from starlette.requests import Request

from backstory.server.errors import TooLarge, TooMany

REQUEST_BYTES = 8 << 20  # room for the longest note, in any script
EXPORT_BYTES = 256 << 20
_MINUTE = 60


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body. One that gives no length, or a false one, is counted as it comes."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(limit)
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise TooLarge(limit)
        yield chunk


class RateLimit:
    """A minute's requests may come at once; after that they are let in at an even pace."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._rested_at: dict[Hashable, float] = {}  # when each caller's allowance is whole again
        self._swept_at = time.monotonic()
        self._lock = threading.Lock()

    def take(self, caller: Hashable) -> None:
        if self._per_minute:
            with self._lock:
                self._take(caller, time.monotonic())

    def _take(self, caller: Hashable, now: float) -> None:
        if now - self._swept_at > _MINUTE:
            self._rested_at = {key: at for key, at in self._rested_at.items() if at > now}
            self._swept_at = now
        owed = max(self._rested_at.get(caller, now) - now, 0) + _MINUTE / self._per_minute
        if owed > _MINUTE:
            raise TooMany(self._per_minute, math.ceil(owed - _MINUTE))
        self._rested_at[caller] = now + owed
