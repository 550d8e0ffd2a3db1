"""What tombstones leave of a session, its turns or a record.

All that is stored passes through this filter when something is forgotten, and all that arrives
passes through it ever after. So a store holds the same whichever came first.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import Address, digest, gist_id
from backstory.core.nested import strings_within
from backstory.core.records import (
    DERIVED_TYPES,
    DISTILLED_TYPES,
    OPENING,
    Record,
    sections,
    title_of,
)
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.privacy.tombstones import fold, is_for, is_within

UNTITLED = "Untitled"

_LINE = re.compile(r"\n(?![ \t]+\S)")  # a bullet may run over several


class TombstoneFilter:
    def __init__(
        self, tombstones: Mapping[str, Tombstone], relatives: Callable[[str], Iterable[str]]
    ) -> None:
        self._ids, self._relatives = tombstones, relatives
        rare = [
            t for id, t in tombstones.items() if t.kind != "id" or not Address.parse(id).is_whole
        ]
        self._texts = [t for t in rare if t.kind == "text"]
        self._scopes = [t for t in rare if t.kind in ("project", "bank")]
        self._parts: dict[str, list[Tombstone]] = {}  # of turns and bullets, by what holds them
        for part in (t for t in rare if t.kind == "id"):
            self._parts.setdefault(Address.parse(part.id).base, []).append(part)

    def refuses(self, session: Session) -> bool:
        return gist_id(session.id) in self._ids or self._covers(session.project, session.started_at)

    def session(self, session: Session) -> Session:
        """Without a title, a branch or metadata that holds forgotten text."""
        if not self._texts:
            return session
        began, origin = session.started_at, session.origin
        spoilt = [
            name
            for name in ("title", "recap", "branch", "folder", "remote")
            if self._has_text(getattr(origin, name), began)
        ]
        origin = replace(origin, **dict.fromkeys(spoilt))
        return replace(session, origin=origin, metadata=self._entries(session.metadata, began))

    def concerns(self, session: Session) -> bool:
        """Whether any of its turns could be forgotten."""
        return bool(self._texts or self._of_turns(session))

    def turns(self, session: Session, turns: Sequence[Turn]) -> list[Turn]:
        """Each forgotten one is left as an empty turn."""
        named = self._of_turns(session)

        def is_forgotten(turn: Turn) -> bool:
            return any(is_for(t, turn.text.strip()) for t in named) or self._has_text(
                (turn.text, turn.speaker, turn.call), session.started_at
            )

        if not (named or self._texts):
            return list(turns)
        empty = Turn(role="assistant", text="", via="forgotten")
        return [replace(empty, number=t.number, at=t.at) if is_forgotten(t) else t for t in turns]

    def record(self, record: Record) -> Record | None:
        if not self._ids:
            return record
        remade = record.type in ("gist", *DISTILLED_TYPES)
        if record.id in self._ids or (remade and self._covers(record.project, record.occurred_at)):
            return None
        rest = self._without_text(record) if self._texts else record
        if rest and record.id in self._parts:
            rest = trimmed(rest, lambda line: self._is_named(record.id, line))
        for source in record.sources if record.type in DERIVED_TYPES else ():
            if source in self._ids or Address.parse(source).base in self._ids:
                rest = rest and without(rest, Address.parse(source).base)
        return rest

    def holds(self, text: str) -> bool:
        """Whether forgotten text is in it, whenever that was said."""
        return self._has_text(text, None)

    def names_scope(self, text: str) -> bool:
        """Whether it is a forgotten project's name or folder. Anything is of a forgotten bank."""
        return self._covers(os.path.basename(text), None) or self._covers(text, None)

    def _covers(self, project: str, began: datetime | None) -> bool:
        return any(t.kind == "bank" or is_for(t, project) for t in _since(self._scopes, began))

    def _has_text(self, value: object, began: datetime | None) -> bool:
        if not (texts := _since(self._texts, began)):
            return False
        folded = fold("\0".join(strings_within(msgspec.to_builtins(value, enc_hook=str))))
        return any(is_within(tombstone, folded) for tombstone in texts)

    def _entries(self, mapping: dict[str, Any], began: datetime) -> dict[str, Any]:
        return dict(entry for entry in mapping.items() if not self._has_text(entry, began))

    def _of_turns(self, session: Session) -> list[Tombstone]:
        lineage = session.origin.lineage
        family = {
            gist_id(session.id),
            *(self._relatives(lineage) if lineage and self._parts else ()),
        }
        return [t for id in family for t in self._parts.get(id, ()) if t.digest]

    def _is_named(self, id: str, line: str) -> bool:
        bullet, turn = Bullet.parse(line, id), Bullet(line).turn
        names = (bullet and bullet.address, turn and Address(id, turn))
        return any(str(name) in self._ids for name in names if name)

    def _without_text(self, record: Record) -> Record | None:
        began = record.occurred_at if record.type == "gist" else record.latest_at

        def has_text(value: object) -> bool:
            return self._has_text(value, began)

        reasons = {id: "" if has_text(why) else why for id, why in record.supersedes.items()}
        branch = None if has_text(record.branch) else record.branch
        rest = replace(record, supersedes=reasons, branch=branch)
        unseen = (record.query, record.metadata, record.quotations, record.triggers, record.files)
        if not has_text((record.title, record.body, unseen)):
            return rest
        if record.type == "gist":
            rest = replace(rest, metadata=self._entries(record.metadata, began))
        elif record.type != "mental_model" or has_text((record.title, record.query)):
            return None
        across = _lines_holding(_LINE.split(rest.body), has_text)
        left = trimmed(rest, lambda line: line in across or has_text(line))
        return None if left and has_text(left.body) else left


def is_untouched(record: Record) -> bool:
    """Whether it was generated, and no person has ever edited it."""
    return record.seal is not None and not (record.is_edited or record.seal.kept_chars)


def resealed(changed: Record, before: Record) -> Record:
    """So that our own change to an untouched record does not pass for a person's edit."""
    if not (changed.seal and is_untouched(before)):
        return changed
    return replace(changed, seal=replace(changed.seal, hash=digest(changed.title, changed.body)))


def retitled(record: Record, title: str) -> Record:
    return replace(record, title=title, body=record.body.replace(f"# {record.title}", f"# {title}"))


def without(record: Record, id: str) -> Record | None:
    """A derived record without one source; None where its words cannot be told from the rest."""
    others = tuple(source for source in record.sources if Address.parse(source).base != id)
    lines = record.body.split("\n")
    if others == record.sources:  # a line that a person changed can outlast its source
        body = "\n".join(line for line in lines if f"[{id}" not in line)
        return replace(record, body=body or f"# {record.title}")
    if record.type == "mental_model":  # what a person wrote in it stays
        lines = [line for line in lines if not record.is_generated(line)]
    elif (
        record.type != "reflect"
        or record.written_by != "rules"
        or not others
        or (record.session_id and Address.parse(record.sources[0]).base == id)
    ):  # its title may be the forgotten words
        return None
    body = "\n".join(line for line in lines if id not in line).rstrip()
    due = record.occurred_at if record.type == "mental_model" else record.updated_at
    return replace(record, sources=others, body=body or f"# {record.title}", updated_at=due)


def trimmed(record: Record, goes: Callable[[str], bool]) -> Record | None:
    """Without some of its lines, and without a title that came from one of those."""
    rest = record
    if record.type == "gist":
        opening = sections(record.body).get(OPENING)
        if goes(record.title) or (opening and goes(opening.text)):
            rest = retitled(record, UNTITLED)
    # A model's bullet goes with any of its evidence, and the evidence with its bullet.
    lines = [(line, b.id if (b := Bullet.parse(line)) else "") for line in _LINE.split(rest.body)]
    kept = [
        pair for pair in lines if not any(map(goes, (pair[0], *rest.quotations.get(pair[1], ()))))
    ]
    body = "\n".join(line for line, _ in kept).strip("\n")
    if not body.strip():
        return None
    rest = replace(
        rest, quotations={id: rest.quotations[id] for _, id in kept if id in rest.quotations}
    )
    is_first_line = record.type == "note" and record.title == title_of(record.body)
    rest = replace(rest, body=body, title=title_of(body) if is_first_line else rest.title)
    return resealed(rest, record)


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


def _since(tombstones: list[Tombstone], began: datetime | None) -> list[Tombstone]:
    """What begins after a forgetting is a new memory, even in the same words."""
    return [t for t in tombstones if began is None or began <= (t.until or t.at)]
