"""Passages: the pieces of records and turns that recall finds and returns.

A passage's id is made of its source (a session, or a record that stands alone), a lane and a
position. So its session and its neighbours follow from the id alone, and ranking needs to load
only the passages that are worth a closer look.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.records import Record, sections, title_of
from backstory.core.scope import Filter
from backstory.core.turns import Turn

PASSAGE_CHARS = 600

SOURCE_SHIFT = 24
LANE_SHIFT = 22
# What the two sides said to each other; commands and subagents' reports; a record's sections.
TALK, ASIDE, RECORD = range(3)

_BREAKS = [re.compile(p) for p in (r"\n\s*\n", r"\n", r"(?<=[.!?])\s+|(?<=[。！？])", r"\s+")]


class Passage(Struct, frozen=True, kw_only=True):
    id: int = 0  # the store assigns it
    type: str  # a record's type, or "turn"
    text: str
    at: float
    turn: int | None = None
    role: str | None = None
    via: str | None = None  # the turn's, or "failed" for a command that did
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

    passages: dict[str, list[int]]
    sizes: dict[int, int]  # the number of passages of each source in scope


def first_id(source: int, lane: int) -> int:
    return source << SOURCE_SHIFT | lane << LANE_SHIFT


def lane_of(id: int) -> int:
    return id >> LANE_SHIFT & 3


def turn_lane(turn: Turn) -> int:
    return ASIDE if turn.call or turn.via == "subagent" else TALK


def turn_passages(turn: Turn) -> list[Passage]:
    assert turn.at is not None
    texts: list[str] = []
    if turn.call is None:
        texts = list(cut(turn.text))
    elif turn.call.action == "run":
        command = f"$ {turn.text[:PASSAGE_CHARS]}"
        texts = [f"{command}\n{turn.call.error}" if turn.call.error else command]
    at = turn.at.timestamp()
    passages = [
        Passage(
            type="turn",
            text=text,
            at=at,
            turn=turn.number,
            role=turn.role,
            via="failed" if turn.call and turn.call.outcome == "failed" else turn.via,
            speaker=turn.speaker,
            context=turn.speaker or "",
        )
        for text in texts
    ]
    return list(map(_embedded, passages)) if turn_lane(turn) == TALK else passages


def record_passages(record: Record) -> list[Passage]:
    at = (record.occurred_at if record.type == "gist" else record.latest_at).timestamp()
    parts = sections(record.body)
    title = "" if record.type != "gist" and record.title == title_of(record.body) else record.title
    pieces = [
        (text, section)
        for section in parts.values()
        if section.text != f"# {record.title}" or len(parts) == 1
        for text in cut(section.text or section.heading)
    ]
    passages = [
        Passage(
            type=record.type,
            text=text,
            at=at,
            section=section.slug or None,
            # Every gist has the same headings, so they tell nothing.
            context=" ".join(
                [title * (number == 0), section.heading * (record.type != "gist")]
            ).strip(),
        )
        for number, (text, section) in enumerate(pieces)
    ]
    return list(map(_embedded, passages))


def _embedded(passage: Passage) -> Passage:
    digest = hashlib.blake2b(passage.whole.encode(errors="replace"), digest_size=7).digest()
    return replace(passage, digest=int.from_bytes(digest))


def cut(text: str) -> Iterator[str]:
    """Pieces of about PASSAGE_CHARS, each ended at the largest break that there is."""
    start, text = 0, text.strip()
    while len(text) - start > PASSAGE_CHARS * 4 // 3:
        low, high = start + PASSAGE_CHARS // 2, start + PASSAGE_CHARS * 4 // 3
        end = start + PASSAGE_CHARS
        for pattern in _BREAKS:
            breaks = [
                found.end()
                for found in pattern.finditer(text, low, high)
                if not _introduces(text, found.start())
            ]
            if breaks:
                end = min(breaks, key=lambda at: abs(at - start - PASSAGE_CHARS))
                break
        if piece := text[start:end].strip():
            yield piece
        start = end
    if piece := text[start:].strip():
        yield piece


def _introduces(text: str, end: int) -> bool:
    """A heading or a lead-in stays with what follows it."""
    line = text[max(text.rfind("\n", max(end - 120, 0), end) + 1, end - 120, 0) : end]
    return text[end : end + 1] == "\n" and (line.startswith("#") or line.endswith((":", ":**")))
