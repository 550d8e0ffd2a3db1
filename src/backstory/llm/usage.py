"""Count calls and tokens, day by day, and hold them to the caps. It keeps no remembered text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec
from msgspec import Struct

from backstory.core.settings import Settings
from backstory.core.status_results import Spending
from backstory.llm.model import ModelUnavailable, model_name
from backstory.local.files import make_folder, read_file, write_file
from backstory.local.layout import DEFAULT_BANK, folder_name, local

_BANKS = 10


class _Day(Struct):
    calls: int = 0
    failed: int = 0
    tokens: int = 0


class _Totals(Struct):
    days: dict[str, _Day] = {}
    last_failure: str | None = None
    last_failure_at: datetime | None = None


class Usage:
    """One bank's. With no `total`, all banks together may spend ten times a bank's `cap`."""

    def __init__(
        self, home: str, cap: int, bank: str = DEFAULT_BANK, total: int | None = None
    ) -> None:
        self._cap, self._total = cap, _BANKS * cap if total is None else total
        self._of_all, self._path = local(home, "usage.json"), local(home, "ledger.json")
        if bank != DEFAULT_BANK:
            name = f"{folder_name(bank, fold_safe=True)}.json"
            self._path = os.path.join(local(home, "usage"), name)

    def reserve(self, tokens: int) -> str:
        """Count a call before it is made, so that calls at the same moment cannot pass the cap.

        Returns the day on which it is counted.
        """
        today = _today()
        with self._changing(today) as (_, day, of_all):
            if day.tokens + tokens > self._cap:
                raise ModelUnavailable(
                    f"The daily cap of {self._cap:,} tokens is reached: {day.tokens:,} are spent, "
                    f"and this call needs about {tokens:,}. Raise `llm_daily_tokens`, or wait "
                    "until tomorrow."
                )
            if of_all.tokens + tokens > self._total:
                raise ModelUnavailable(
                    "The daily cap of all banks together is reached. Raise "
                    "`llm_total_daily_tokens`, or wait until tomorrow."
                )
            for each in (day, of_all):
                each.calls += 1
                each.tokens += tokens
        return today

    def correct(self, day: str, tokens: int) -> None:
        """Add what a call took beyond its reservation, or take back what it did not use."""
        with self._changing(day) as (_, *entries):
            for each in entries:
                each.tokens = max(each.tokens + tokens, 0)

    def fail(self, reason: str) -> None:
        with self._changing(_today()) as (totals, *entries):
            for each in entries:
                each.failed += 1
            totals.last_failure, totals.last_failure_at = reason, _now()

    def read(self) -> _Totals:
        return _read(self._path)

    @contextmanager
    def _changing(self, day: str) -> Iterator[tuple[_Totals, _Day, _Day]]:
        """The bank's totals, its entry for the day, and that of all banks."""
        from filelock import FileLock

        try:
            make_folder(os.path.dirname(self._of_all))
            with FileLock(f"{self._of_all}.lock", timeout=30, mode=0o600):
                own, of_all = _read(self._path), _read(self._of_all)
                yield own, own.days.setdefault(day, _Day()), of_all.days.setdefault(day, _Day())
                write_file(self._path, msgspec.json.encode(own))
                write_file(self._of_all, msgspec.json.encode(of_all))
        except OSError as error:
            raise ModelUnavailable(
                f"Cannot count usage in {self._path} ({error.strerror or error}), and no "
                "model is used without it. Check the disk and the folder's permissions."
            ) from None


def spending(home: str, settings: Settings, bank: str = DEFAULT_BANK) -> Spending:
    totals = Usage(home, settings.llm_daily_tokens, bank).read()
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


def _read(path: str) -> _Totals:
    try:
        return msgspec.json.decode(read_file(path) or b"{}", type=_Totals)
    except ValueError:
        return _Totals()


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def _today() -> str:
    return _now().date().isoformat()
