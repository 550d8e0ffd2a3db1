"""How much and how often a caller may send, and how much of the server one bank may take."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.requests import Request

from backstory.server.errors import TooLarge, TooMany

REQUEST_BYTES = 8 << 20  # room for the longest note, in any script
EXPORT_BYTES = 256 << 20

_AT_ONCE = {"write": 1, "read": 4, "model": 16}  # requests of one bank
_MAY_ASK_A_MODEL = ("reflect", "distill", "_mental_model")  # parts of operations' names
_GIVE_WAY_SECONDS = 0.1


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


class BankQueues:
    """A request that waits here holds no thread, so a busy bank cannot take them all."""

    def __init__(self) -> None:
        self._places: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()
        self._unqueued: dict[asyncio.Event, tuple[str | None, float]] = {}  # at work: bank, start

    @asynccontextmanager
    async def turn(self, bank: str | None, operation: str, *, writes: bool) -> AsyncIterator[None]:
        is_slow = any(part in operation for part in _MAY_ASK_A_MODEL)
        kind = "model" if is_slow else "write" if writes else "read"
        places = self._places.setdefault((bank, kind), asyncio.Semaphore(_AT_ONCE[kind]))
        is_queued, done = places.locked(), asyncio.Event()
        async with places:
            if is_queued:
                await self._give_way(bank)
            else:
                self._unqueued[done] = bank, time.monotonic()
            try:
                yield
            finally:
                self._unqueued.pop(done, None)
                done.set()

    async def _give_way(self, bank: str | None) -> None:
        """Threads share one core, so a bank with a queue lets others' quick requests finish."""
        for done, (other, start) in list(self._unqueued.items()):
            if other != bank and (left := start + _GIVE_WAY_SECONDS - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), left)
