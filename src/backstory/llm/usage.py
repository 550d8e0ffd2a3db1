"""Count calls and tokens, day by day, and hold them to the cap. It keeps no remembered text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec
from msgspec import Struct

from backstory.core.results import Spending
from backstory.core.settings import Settings
from backstory.llm.model import ModelUnavailable, model_name
from backstory.local.files import make_folder, read_file, write_file
from backstory.local.layout import local


class _Day(Struct):
    calls: int = 0
    failed: int = 0
    tokens: int = 0


class _Totals(Struct):
    days: dict[str, _Day] = {}
    last_failure: str | None = None
    last_failure_at: datetime | None = None


class Usage:
    def __init__(self, home: str, cap: int) -> None:
        self._path, self._cap = local(home, "ledger.json"), cap

    def reserve(self, tokens: int) -> str:
        """Count a call before it is made, so that calls at the same moment cannot pass the cap.

        Returns the day on which it is counted.
        """
        today = _today()
        with self._changing() as totals:
            day = totals.days.setdefault(today, _Day())
            if day.tokens + tokens > self._cap:
                raise ModelUnavailable(
                    f"The daily cap of {self._cap:,} tokens is reached: {day.tokens:,} are spent, "
                    f"and this call needs about {tokens:,}. Raise `llm_daily_tokens`, or wait "
                    "until tomorrow."
                )
            day.calls += 1
            day.tokens += tokens
        return today

    def correct(self, day: str, tokens: int) -> None:
        """Add what a call took beyond its reservation, or take back what it did not use."""
        with self._changing() as totals:
            entry = totals.days.setdefault(day, _Day())
            entry.tokens = max(entry.tokens + tokens, 0)

    def fail(self, reason: str) -> None:
        with self._changing() as totals:
            totals.days.setdefault(_today(), _Day()).failed += 1
            totals.last_failure, totals.last_failure_at = reason, _now()

    def read(self) -> _Totals:
        try:
            return msgspec.json.decode(read_file(self._path) or b"{}", type=_Totals)
        except ValueError:
            return _Totals()

    @contextmanager
    def _changing(self) -> Iterator[_Totals]:
        from filelock import FileLock

        try:
            make_folder(os.path.dirname(self._path))
            with FileLock(f"{self._path}.lock", timeout=30, mode=0o600):
                totals = self.read()
                yield totals
                write_file(self._path, msgspec.json.encode(totals))
        except OSError as error:
            raise ModelUnavailable(
                f"Cannot count usage in {self._path} ({error.strerror or error}), and no "
                "model is used without it. Check the disk and the folder's permissions."
            ) from None


def spending(home: str, settings: Settings) -> Spending:
    totals = Usage(home, settings.llm_daily_tokens).read()
    today = totals.days.get(_today(), _Day())
    return Spending(
        model=model_name(settings),
        calls_today=today.calls,
        tokens_today=today.tokens,
        calls=sum(day.calls for day in totals.days.values()),
        tokens=sum(day.tokens for day in totals.days.values()),
        failed_calls=sum(day.failed for day in totals.days.values()),
        daily_cap=settings.llm_daily_tokens,
        last_failure=totals.last_failure,
        last_failure_at=totals.last_failure_at,
    )


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def _today() -> str:
    return _now().date().isoformat()
