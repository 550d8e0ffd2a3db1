"""What curating and distilling return."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Superseded:
    id: str
    superseded_by: str | None  # None once it is undone
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Thread:
    id: str
    text: str
    project: str
    branch: str | None
    occurred_at: datetime
    closed_by: str | None  # the id of the turn that finished it, or "hand"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    id: str
    text: str
    project: str
    sessions: int
    quotes: list[str]
    accepted_in: str | None  # a project, or "global"; None while it is only proposed


@dataclass(frozen=True, slots=True, kw_only=True)
class MentalModel:
    id: str
    name: str
    query: str
    project: str
    text: str
    sources: list[str]
    refreshed_at: datetime
    outdated_by: str | None  # the id of newer evidence, or of a source that no longer holds


@dataclass(slots=True, kw_only=True)
class Distilled:
    """How many of each were written or changed."""

    summaries: int = 0
    observations: int = 0
    closed_threads: int = 0
    mental_models: int = 0
    rewritten_gists: int = 0
    why: str | None = None  # why the model was not used for all of it
