"""What recall returns. It is apart from `results`, since a dataclass is slow to define."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryHit:
    """One memory that recall found."""

    id: str  # for `expand`
    type: str  # a record's type, or "turn"
    text: str
    score: float  # from 0 to 1, and comparable between queries
    bank_id: str
    session_id: str | None  # the client's own
    project: str
    occurred_at: datetime
    metadata: dict[str, Any] = field(default_factory=dict)  # as given to `retain`
    title: str | None = None  # of the record, or of the turn's session
    section: str | None = None
    speaker: str | None = None  # of a turn: a name, "user", "assistant" or "tool"
    client: str | None = None
    branch: str | None = None
    remarks: list[str] = field(default_factory=list)  # what it replaces, or why it may not hold
    elected: bool = False  # a fresh mental model that answers the query
    features: dict[str, float] = field(default_factory=dict)  # with `explain`, what each one added


@dataclass(frozen=True, slots=True, kw_only=True)
class RecallResult:
    hits: list[MemoryHit]
    relevant: bool  # False if the hits are only the nearest things, and probably hold no answer
    other_projects: list[str] = field(default_factory=list)  # where matches lie outside the scope
    omitted: int = 0  # a period's earlier gists, for which the limit left no room

    @property
    def worth_showing(self) -> list[MemoryHit]:
        return self.hits if self.relevant else self.hits[:3]


@dataclass(frozen=True, slots=True, kw_only=True)
class Expansion:
    """A record, a section, a bullet, or a turn among its neighbours."""

    id: str
    type: str
    title: str | None
    text: str
    project: str
    occurred_at: datetime
    session_id: str | None = None
    client: str | None = None
    branch: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    bullets: dict[str, str] = field(default_factory=dict)  # by id
    remarks: list[str] = field(default_factory=list)
    resume_command: str | None = None  # reopens the session in its client


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    items: list[Expansion]
    next: str | None  # the cursor of the page after it, if there is one
