"""What tombstones leave of a session, its turns or a record.

All that is stored passes through this filter when something is forgotten, and all that arrives
passes through it ever after. So a store holds the same whichever came first.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import filterfalse
from typing import Any

import msgspec
from msgspec.structs import replace

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.ids import Address, digest, gist_id
from backstory.core.nested import strings_within
from backstory.core.records import DERIVED_TYPES, DISTILLED_TYPES, Record, title_of
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.core.spans import cut
from backstory.privacy.tombstones import (
    WIDE,
    Texts,
    copies_of,
    is_for,
    lineage_key,
    salted,
    sentences_in,
)

UNTITLED = "Untitled"

_LINE = re.compile(r"\n(?![ \t]+\S)")  # a bullet may run over several
_SKEW = timedelta(minutes=1)  # by which two sound clocks may differ
_MISDATED = "-misdated"


class TombstoneFilter:
    def __init__(
        self,
        under: Callable[[str], Sequence[Tombstone]],
        relatives: Callable[[str], Iterable[str]],
    ) -> None:
        """`under` looks tombstones up by key, so that a write meets only those that concern it."""
        self._under, self._relatives, now = cache(under), relatives, time.now()
        wide = self._under(WIDE)
        self._texts = [t for t in wide if t.kind == "text"]
        self._scopes = [t for t in wide if t.kind in ("project", "bank")]
        self._texts_of = cache(lambda id, began: Texts(self._since(self._texts, began, id)))
        # One that is dated ahead would take what comes after it, so it goes by what it had seen.
        noticed = {t.id.removesuffix(_MISDATED): t.at for t in wide if t.kind == "clock"}
        ahead = [t.id for t in wide if t.seen and t.at > now + _SKEW and t.id not in noticed]
        self._misdated = noticed | dict.fromkeys(ahead, now)
        self.to_keep = [Tombstone(id=id + _MISDATED, at=now, kind="clock") for id in ahead]

    def names(self, id: str) -> bool:
        """Whether the session, the record or the bullet with this id is forgotten."""
        return any(tombstone.id == id for tombstone in self._under(Address.parse(id).base))

    def refuses(self, session: Session) -> bool:
        return self.names(gist_id(session.id)) or self.covers(session.project, session.started_at)

    def covers(self, project: str, began: datetime | None) -> bool:
        """Whether the project or the bank has been forgotten since then."""
        return any(t.kind == "bank" or is_for(t, project) for t in self._since(self._scopes, began))

    def copies(self, lineage: str, turns: Sequence[Turn]) -> int:
        """How many of a new session's leading turns are those of one that is forgotten."""
        old = [t for t in self._under(WIDE) if t.lineage and t.lineage == salted(t.id, lineage)]
        sessions = (t for t in self._under(lineage_key(lineage)) if Address.parse(t.id).is_whole)
        return max((copies_of(t, turns) for t in (*old, *sessions)), default=0)

    def session(self, session: Session) -> Session:
        """Without a title, a branch or metadata that holds forgotten words."""
        origin, has_text = session.origin, self._finder(gist_id(session.id), session.started_at)
        names = ("title", "recap", "branch", "folder", "remote")
        spoilt = [name for name in names if has_text(getattr(origin, name))]
        spoilt += names[:2] if any(t.title for t in self._of_turns(session)) else ()
        origin = replace(origin, **dict.fromkeys(spoilt))
        return replace(session, origin=origin, metadata=_entries(session.metadata, has_text))

    def concerns(self, session: Session) -> bool:
        """Whether any of its turns could be forgotten."""
        texts = self._texts_of(gist_id(session.id), session.started_at)
        return bool(texts or self._of_turns(session))

    def turns(self, session: Session, turns: Sequence[Turn]) -> list[Turn]:
        """Without their forgotten sentences. One that is forgotten whole is left empty."""
        if not self.concerns(session):
            return list(turns)
        named = self._of_turns(session)
        has_text = self._finder(gist_id(session.id), session.started_at)

        def rest(turn: Turn) -> Turn:
            text, is_gone = turn.text, has_text((turn.text, turn.speaker, turn.call))
            for each in named:
                if not (each.until and turn.at and turn.at > each.until):
                    is_gone |= any(is_for(each, words.strip()) for words in {turn.text, text})
                    text = cut(text, found) if (found := sentences_in(each, text)) else text
            if is_gone or (turn.text and not text):
                return Turn(
                    number=turn.number, role="assistant", text="", at=turn.at, via="forgotten"
                )
            return replace(turn, text=text)

        return list(map(rest, turns))

    def record(self, record: Record) -> Record | None:
        """One that was made from what is forgotten since is refused: it can be made again."""
        sources = record.sources if record.type in DERIVED_TYPES and is_untouched(record) else ()
        if any(self.names(Address.parse(source).base) for source in sources):
            return None
        return self.by_its_words(record)

    def by_its_words(self, record: Record) -> Record | None:
        """What is left of it, whatever becomes of its sources."""
        remade = record.type in ("gist", *DISTILLED_TYPES)
        if self.names(record.id) or (remade and self.covers(record.project, record.occurred_at)):
            return None
        rest = self._without_text(record)
        if rest and self._under(record.id):
            rest = trimmed(rest, lambda line: self.names(str(line.address)))
        return rest

    def holds(self, text: str, session: Session | None = None) -> bool:
        """Whether forgotten text is in it; with no session, whenever that was said."""
        id, began = (gist_id(session.id), session.started_at) if session else ("", None)
        return self._finder(id, began)(text)

    def names_scope(self, text: str) -> bool:
        """Whether it is a forgotten project's name or folder. Anything is of a forgotten bank."""
        return self.covers(os.path.basename(text), None) or self.covers(text, None)

    def _since(
        self, tombstones: list[Tombstone], began: datetime | None, id: str = ""
    ) -> list[Tombstone]:
        """What begins after a forgetting is a new memory, even in the same words."""

        def came_after(tombstone: Tombstone, began: datetime) -> bool:
            if (noticed := self._misdated.get(tombstone.id)) and tombstone.seen:
                return began <= tombstone.seen <= noticed
            return began <= (tombstone.until or tombstone.at)

        return [t for t in tombstones if not began or id in t.holders or came_after(t, began)]

    def _finder(self, id: str, began: datetime | None) -> Callable[[object], bool]:
        """Tells whether a value of this session's or record's has forgotten text in it."""
        texts = self._texts_of(id, began)

        def has_text(value: object) -> bool:
            return texts.are_in("\0".join(strings_within(msgspec.to_builtins(value, enc_hook=str))))

        return has_text if texts else lambda _: False

    def _of_turns(self, session: Session) -> list[Tombstone]:
        keys = {gist_id(session.id)}
        if lineage := session.origin.lineage:
            keys |= {lineage_key(lineage), *self._relatives(lineage)}
        found = {t for key in keys for t in self._under(key) if t.digest or t.sentences}
        return sorted(found, key=lambda tombstone: (tombstone.at, tombstone.id))

    def _without_text(self, record: Record) -> Record | None:
        began = record.occurred_at if record.type == "gist" else record.latest_at
        has_text = self._finder(record.id, began)
        reasons = {id: "" if has_text(why) else why for id, why in record.supersedes.items()}
        branch = None if has_text(record.branch) else record.branch
        rest = replace(record, supersedes=reasons, branch=branch)
        unseen = (record.query, record.metadata, record.quotations, record.triggers, record.files)
        if not has_text((record.title, record.body, unseen)):
            return rest
        subjects = {
            "mental_model": (record.title, record.query),
            "observation": None if record.is_edited else (record.title, record.statement),
        }
        if record.type == "note" or has_text(subjects.get(record.type)):
            return None
        rest = replace(rest, metadata=_entries(record.metadata, has_text))
        across = {_as_bullet(x, "").line for x in _lines_holding(_LINE.split(rest.body), has_text)}
        left = trimmed(rest, lambda line: line.line in across or has_text(line.line), has_text)
        return None if left and has_text(left.body) else left


def _entries(mapping: dict[str, Any], has_text: Callable[[object], bool]) -> dict[str, Any]:
    return dict(entry for entry in mapping.items() if not has_text(entry))


def is_untouched(record: Record) -> bool:
    """Whether it was generated, and no person has ever edited it."""
    return record.seal is not None and not (record.is_edited or record.seal.kept_chars)


def resealed(changed: Record, before: Record) -> Record:
    """So that our own change to an untouched record does not pass for a person's edit."""
    if not (changed.seal and is_untouched(before)):
        return changed
    return replace(changed, seal=replace(changed.seal, hash=digest(changed.title, changed.body)))


def trimmed(
    record: Record, goes: Callable[[Bullet], bool], tells: Callable[[str], bool] = lambda _: False
) -> Record | None:
    """Without the lines that go, and without a title, a trigger or a file's name that tells."""
    title, body = record.title, record.body
    if tells(title) and record.type != "note":
        title, body = UNTITLED, body.replace(f"# {title}", f"# {UNTITLED}")
    quotations, lines = dict(record.quotations), []
    for text in _LINE.split(body):
        # A model's bullet goes with any of its evidence, and the evidence with its bullet.
        line = _as_bullet(text, record.id)
        evidence = tuple(Bullet(each, record.id) for each in quotations.get(line.id, ()))
        if text.strip() and any(map(goes, (replace(line, evidence=evidence), *evidence))):
            quotations.pop(line.id, None)
        else:
            lines.append(text)
    body = "\n".join(lines)
    if body != record.body:
        body = re.sub(r"(?m)^## .*\s*(?=^## |\Z)", "", body).strip("\n")
    if not body.strip():
        return None
    if record.type == "note" and record.title == title_of(record.body):
        title = title_of(body)
    rest = replace(
        record,
        title=title,
        body=body,
        quotations={
            id: kept
            for id, each in quotations.items()
            if (kept := tuple(line for line in each if not goes(Bullet(line, record.id))))
        },
        triggers=tuple(filterfalse(tells, record.triggers)),
        files=tuple(filterfalse(tells, record.files)),
    )
    return resealed(rest, record)


def _as_bullet(line: str, record: str) -> Bullet:
    return Bullet.parse(line, record) or Bullet(" ".join(line.split()), record)


def _lines_holding(lines: list[str], holds: Callable[[str], bool]) -> set[str]:
    """Those over which a text runs, as it may in a paragraph that a person has wrapped."""

    def within(start: int, end: int) -> bool:
        return holds("\n".join(lines[start:end]))

    def ends_with(end: int, length: int) -> bool:
        return within(end - length, end)

    found, places = set[str](), range(len(lines) + 1)
    while within(0, len(lines)):
        end = bisect_left(places, True, key=partial(within, 0))
        start = end - bisect_left(places, True, hi=end, key=partial(ends_with, end))
        found.update(filter(str.strip, lines[start:end]))
        lines = lines[:start] + lines[end:]
    return found
