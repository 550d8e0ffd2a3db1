"""How much and how often a caller may send, and how much of the server one bank may take."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.requests import Request

from backstory.server.errors import TooLarge, TooMany

REQUEST_BYTES = 8 << 20  # room for the longest note, in any script
EXPORT_BYTES = 256 << 20

_AT_ONCE = {"write": 1, "read": 4, "model": 16, "start": 1}  # requests of one bank
_MAY_ASK_A_MODEL = ("reflect", "distill", "_mental_model")  # parts of operations' names
_QUICK_SECONDS = 0.5  # no request waits for one that has been at work for longer
_SHARED_SECONDS = 60  # after a bank's request, the others leave room for its next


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


@dataclass(eq=False)
class _Span:
    since: float = field(default_factory=time.monotonic)
    over: asyncio.Event = field(default_factory=asyncio.Event)


_arrival: ContextVar[_Span] = ContextVar("arrival")


class BankQueues:
    """A request that waits here holds no thread, so a busy bank cannot take them all.

    Threads also share one core. So among other banks, a bank's quick requests go one at a time,
    and one that had to queue lets those that did not finish first.
    """

    def __init__(self) -> None:
        self._places: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()
        self._at_work: dict[_Span, str | None] = {}  # with its bank
        self._unqueued: set[_Span] = set()  # each from its arrival until its answer is sent
        self._last_bank: str | None = None
        self._shared_until = 0.0

    def arrive(self) -> None:
        if task := asyncio.current_task():
            _arrival.set(span := _Span())
            self._unqueued.add(span)
            task.add_done_callback(lambda _: self._leave(span))

    @asynccontextmanager
    async def turn(self, bank: str | None, operation: str, *, writes: bool) -> AsyncIterator[None]:
        if self._last_bank not in (None, bank):
            self._shared_until = time.monotonic() + _SHARED_SECONDS
        self._last_bank = bank
        if any(part in operation for part in _MAY_ASK_A_MODEL):
            self._leave(_arrival.get(_Span()))
            async with self._place(bank, "model"):
                yield
            return
        place, start = self._place(bank, "write" if writes else "read"), self._place(bank, "start")
        if is_queued := place.locked() or start.locked() or bank in self._at_work.values():
            self._leave(_arrival.get(_Span()))
        async with place:
            async with start:
                if is_queued and time.monotonic() < self._shared_until:
                    await _wait_for([span for span, its in self._at_work.items() if its == bank])
                    await _wait_for(list(self._unqueued))
                self._at_work[work := _Span()] = bank
            try:
                yield
            finally:
                del self._at_work[work]
                work.over.set()

    def _leave(self, span: _Span) -> None:
        self._unqueued.discard(span)
        span.over.set()

    def _place(self, bank: str | None, kind: str) -> asyncio.Semaphore:
        return self._places.setdefault((bank, kind), asyncio.Semaphore(_AT_ONCE[kind]))


async def _wait_for(spans: list[_Span]) -> None:
    for each in spans:
        if (left := each.since + _QUICK_SECONDS - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(each.over.wait(), left)
