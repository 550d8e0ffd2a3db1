"""A record: one markdown file's worth of memory."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, get_args

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.core.ids import digest, line_digest, note_id, slug
from backstory.core.strings import one_line

RecordType = Literal["gist", "note", "reflect", "summary", "observation", "mental_model"]
RECORD_TYPES: tuple[RecordType, ...] = get_args(RecordType)

# A command is a project's usual one for a kind of check. Only format 1 made the last two.
ObservationKind = Literal["rule", "pitfall", "fact", "command", "preference", "convention"]

DISTILLED_TYPES = ("summary", "observation")  # unasked, and made again if they are lost
REFRESHED_TYPES = (*DISTILLED_TYPES, "mental_model")  # distillation keeps these up to date
DERIVED_TYPES = ("reflect", *REFRESHED_TYPES)
CURATED_TYPES = ("note", "observation")  # these outrank whatever else speaks to the same thing

TITLE_CHARS = 80

# In the metadata of an observation that is part of a user's profile.
ABOUT_USER, VITAL = {"about": "user"}, "vital"
# In that of one which shows a team's file to be wrong, with the version of the file.
UPDATES_SHARED, RETIRES_SHARED = "updates_shared", "retires_shared"

OPENING = "opening-request"
DECISIONS = "decisions-and-discoveries"
THREADS = "open-threads"
STOPPED = "where-it-stopped"
EVIDENCE = "evidence"  # of an observation
ARTEFACTS = "artefacts"


class Seal(Struct, frozen=True, omit_defaults=True):
    """What tells a generated record from one that a person has since edited."""

    hash: str  # of the title and the body as they were written
    turns: int = 0  # the last turn that the body covers
    kept_chars: int = 0  # the body is the person's up to here...
    kept_turns: int = 0  # ...and that part covers the session up to this turn
    learned: int = 0  # the last turn that a model has read
    of: str = ""  # a digest of what a distilled record was made from


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    type: RecordType
    title: str
    project: str
    occurred_at: datetime
    written_by: str  # "rules", "user", "agent" or a model's name
    updated_at: datetime | None = None
    session_id: str | None = None
    client: str | None = None
    branch: str | None = None
    automated: bool = False  # a gist's session was a scheduled or headless run
    sources: tuple[str, ...] = ()
    superseded_by: str | None = None
    supersedes: dict[str, str] = {}  # the id of a record or a bullet -> the reason
    kind: ObservationKind | None = None
    sessions: int | None = None  # in how many an observation was made
    triggers: tuple[str, ...] = ()  # parts of a command, an error or a path that call for it
    files: tuple[str, ...] = ()  # that an observation is about, from the project's folder
    query: str | None = None  # a mental model's standing question
    metadata: dict[str, Any] = {}
    highlights: tuple[str, ...] = ()  # the bullets that a brief quotes, best first
    quotations: dict[str, tuple[str, ...]] = {}  # the id of a model's bullet -> its evidence
    seal: Seal | None = None
    body: str

    @property
    def latest_at(self) -> datetime:
        return self.updated_at or self.occurred_at

    @property
    def is_edited(self) -> bool:
        return self.seal is not None and self.seal.hash != digest(self.title, self.body)

    @property
    def memory_of(self) -> str | None:
        """The client whose own memory a note follows, until a person edits it."""
        follows = self.type == "note" and self.written_by == "agent" and not self.is_edited
        return self.client if follows else None

    @property
    def learned(self) -> int:
        """The last turn of a gist's session that a model has read."""
        if self.seal is None:
            return 0
        return self.seal.learned or self.seal.turns * (self.written_by != "rules")

    @property
    def opening(self) -> Bullet | None:
        """A gist's opening request, without what later turns added below a person's edit."""
        part = sections(self.body).get(OPENING)
        line = " ".join(part.text.partition("\n# ")[0].split()) if part else ""
        return Bullet(line, self.id) if line else None

    def bullets(self, section: str | None = None) -> list[Bullet]:
        """Those of the section with this slug, or all."""
        parts = (part for key, part in sections(self.body).items() if section in (None, key))
        found = [bullet for part in parts for bullet in Bullet.all_in(part.text, self.id)]
        return list(map(self._with_evidence, found)) if self.quotations else found

    def _with_evidence(self, bullet: Bullet) -> Bullet:
        evidence = (Bullet(line, self.id) for line in self.quotations.get(bullet.id, ()))
        return Bullet(bullet.line, self.id, tuple(evidence))

    @property
    def statement(self) -> str:
        """What an observation says. A person may have changed its first paragraph, or its title."""
        first = " ".join(self.body.partition("\n## ")[0].split()).removeprefix("# ")
        is_retitled = self.seal is not None and self.seal.hash == digest(first, self.body)
        return self.title if is_retitled or not first else first

    @property
    def own_lines(self) -> list[str]:
        """What a person wrote in a mental model."""
        lines = self.body.split("\n")
        return [x for x in lines if x.strip() and x[0] != "#" and not self.is_generated(x)]

    def is_generated(self, line: str) -> bool:
        """A mental model's or a reflection's seal has a digest of each generated line."""
        return self.seal is not None and line_digest(line) in self.seal.of.split()


class Section(Struct, frozen=True):
    heading: str  # empty for what comes before the first heading
    text: str

    @property
    def slug(self) -> str:
        return slug(self.heading)


def sections(body: str) -> dict[str, Section]:
    """By slug, in order. A heading that comes twice is one section."""
    found: dict[str, tuple[str, list[str]]] = {"": ("", [])}
    lines = found[""][1]
    fenced = False
    for line in body.split("\n"):
        fenced ^= line.startswith(("```", "~~~"))
        if not fenced and line.startswith("## ") and (key := slug(line)):
            lines = found.setdefault(key, (line[3:].strip(), []))[1]
        else:
            lines.append(line)
    texts = {key: Section(head, "\n".join(text).strip()) for key, (head, text) in found.items()}
    return {key: section for key, section in texts.items() if key or section.text}


def title_of(body: str) -> str:
    line = next((line for line in body.split("\n", 50) if line.strip("#-` \t")), "Untitled")
    return one_line(re.sub(r"^\s*#+ ", "", line), TITLE_CHARS)


def type_in_words(type: str) -> str:
    return {"reflect": "reflection", "mental_model": "mental model"}.get(type, type)


def is_as_captured(note: Record) -> bool:
    """Whether its id shows that no one has edited it."""
    id = captured_note_id(note.project, note.body, note.occurred_at, note.metadata)
    return (note.id, note.title) == (id, title_of(note.body))


def captured_note_id(project: str, body: str, at: datetime, metadata: Mapping[str, Any]) -> str:
    # The time is in the id so that a tombstone cannot confirm a guess at what the note said.
    return note_id(project, body, at.isoformat(), json.dumps(metadata, sort_keys=True))
