"""What the upkeep of a store returns."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
    """A record or a session that `forget` takes, or takes from."""

    id: str
    type: str  # a record's type, or "session" for one with its gist and turns
    title: str | None
    project: str
    turns: int = 0  # how many go


@dataclass(frozen=True, slots=True, kw_only=True)
class Forgotten:
    """What `forget` did, or would do."""

    destroyed: list[Loss]
    trimmed: list[Loss]  # these stay, without what was forgotten
    out_of_reach: list[str]  # where else it may still be


@dataclass(slots=True, kw_only=True)
class ImportResult:
    files: int = 0
    sessions: int = 0  # those that gained turns
    turns: int = 0
    records: int = 0  # those that an export added or changed
    skipped_lines: int = 0  # damaged, or of an unknown type
    excluded_sessions: int = 0  # by the config, or because they were forgotten
    projects: list[str] = field(default_factory=list)  # those that gained turns, the latest last
    moved_sessions: int = 0  # from another project to the one that was named
    remarks: list[str] = field(default_factory=list)  # on how files were read
    unreadable: dict[str, str] = field(default_factory=dict)  # path -> cause and cure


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
