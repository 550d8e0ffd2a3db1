"""How much, and how often, a caller may send."""

import math
import time
from collections.abc import AsyncIterator, Hashable

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.requests import Request

from backstory.server.errors import TooLarge, TooMany

REQUEST_BYTES = 8 << 20  # room for the longest note, in any script
EXPORT_BYTES = 256 << 20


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
    """A caller's minute begins with its first request."""

    def __init__(self, per_minute: int) -> None:
        self._allowance = RateLimitItemPerMinute(per_minute)
        # Not a moving window, whose storage keeps a key for every caller that it has ever seen.
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def take(self, caller: Hashable) -> None:
        allowance, key = self._allowance, repr(caller)
        if allowance.amount and not self._limiter.hit(allowance, key):
            seconds = self._limiter.get_window_stats(allowance, key).reset_time - time.time()
            raise TooMany(allowance.amount, max(math.ceil(seconds), 1))
