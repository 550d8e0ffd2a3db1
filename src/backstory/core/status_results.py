"""What `status` returns. It is apart from `results`, since a dataclass is slow to define."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Spending:
    """What a bank has spent, on whichever models."""

    model: str | None
    calls_today: int
    tokens_today: int
    calls: int
    tokens: int
    failed_calls: int
    daily_cap: int
    last_failure: str | None
    last_failure_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivered:
    """What hooks gave sessions unasked."""

    sessions: int = 0
    reminders: int = 0
    chars: int = 0  # of briefs and reminders together


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    home: str
    bank_id: str
    projects: list[str]
    sessions: int
    turns: int
    records: dict[str, int]  # by type
    latest_gist_at: datetime | None
    recall: str  # "hybrid" or "keyword-only", and with which model or why
    vectors_missing: int
    spending: Spending
    unlearned: int = 0  # finished sessions that the language model has yet to read
    delivered: Delivered = Delivered()  # in the last seven days
    paused_since: datetime | None = None
    pending: int
    failed: int
    problems: list[str]
