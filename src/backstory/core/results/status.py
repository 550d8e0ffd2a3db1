"""What status returns."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Spending:
    """What all banks of a home have spent, on whichever models."""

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
    paused_since: datetime | None = None
    pending: int
    failed: int
    problems: list[str]
