"""Passages: the pieces of records and turns that recall finds and returns.

A passage's id is made of its source (a session, or a record that stands alone), a lane and a
position. So its session and its neighbours follow from the id alone, and ranking needs to load
only the passages that are worth a closer look.
"""

from typing import Any

from msgspec import Struct

from backstory.core.filters import Filter

SOURCE_SHIFT = 24
LANE_SHIFT = 22
# What the two sides said to each other; commands and subagents' reports; a record's sections.
TALK, ASIDE, RECORD = range(3)


class Passage(Struct, frozen=True, kw_only=True):
    id: int = 0  # the store assigns it
    type: str  # a record's type, or "turn"
    text: str
    at: float
    turn: int | None = None
    role: str | None = None
    via: str | None = None  # the turn's, or "rewound", or "failed" for a command that did
    speaker: str | None = None
    section: str | None = None
    context: str = ""  # found by search as well, but not shown: a title, a heading or a speaker
    digest: int | None = None  # of what is embedded, for the passages that are

    @property
    def whole(self) -> str:
        return f"{self.context}: {self.text}" if self.context else self.text

    def passes(self, where: Filter) -> bool:
        """The filter's conditions on time, type and section; the others are on its source."""
        return (
            (where.since is None or self.at >= where.since.timestamp())
            and (where.until is None or self.at <= where.until.timestamp())
            and (where.types is None or self.type in where.types)
            and where.section in (None, self.section)
        )


class Source(Struct, frozen=True, kw_only=True):
    """A session with its gist, or a record that stands alone."""

    id: str
    project: str
    session_id: str | None = None
    title: str | None = None
    client: str | None = None
    branch: str | None = None
    metadata: dict[str, Any] = {}
    supersedes: dict[str, str] = {}


class Postings(Struct, frozen=True):
    """Where each of a query's terms occurs, with the sizes that weigh it."""

    passages: dict[str, list[int]]  # in order
    sizes: dict[int, int]  # the number of passages of each source in scope, unless that is 1
    sources: int  # in scope

    @property
    def total(self) -> int:
        """The passages in scope."""
        return sum(self.sizes.values()) + max(self.sources - len(self.sizes), 0)


def first_id(source: int, lane: int) -> int:
    return source << SOURCE_SHIFT | lane << LANE_SHIFT


def lane_of(id: int) -> int:
    return id >> LANE_SHIFT & 3
