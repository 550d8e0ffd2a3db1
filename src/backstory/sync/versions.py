"""Make one record, or one session, out of two stores' versions of it.

Each part is merged apart, so that an edit here and a supersession there do not meet. The `base`
has a digest of each part as it was when the stores last agreed, and is empty if they never did.
Where nothing else decides, the `leader` does.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from msgspec.structs import asdict, replace

from backstory.core.ids import digest
from backstory.core.records import Record, is_as_captured
from backstory.core.sessions import Session, Turn
from backstory.privacy.redact import REDACTED
from backstory.store.tombstone_filter import resealed
from backstory.sync.bundle import encode

T = TypeVar("T", Record, Session)
Base = dict[str, str]

OTHER_VERSION = "## Another version"
_APART = ("project", "metadata", "superseded_by", "supersedes")
# Bases were saved before records had these, so an empty one must not alter a digest.
_ADDED = ("automated", "triggers", "files", "quotations")


def base_of(version: Record | Session) -> Base:
    parts = asdict(version)
    if isinstance(version, Record):
        apart = {name: parts.pop(name) for name in _APART}
        parts = {name: part for name, part in parts.items() if part or name not in _ADDED}
        parts = apart | {"own": _own_words(version), "text": parts}
    else:
        parts = {name: parts[name] for name in ("project", "metadata", "origin")}
    # Salted with its time, so that it cannot confirm a guess at words that are forgotten since.
    at = version.occurred_at if isinstance(version, Record) else version.started_at
    return {
        name: digest(str(at.timestamp()), encode(part).decode())
        for name, part in parts.items()
        if part
    }


class _Sides(Generic[T]):
    def __init__(self, leader: T, follower: T, base: Base) -> None:
        self._sides: list[tuple[T, Base]] = [(side, base_of(side)) for side in (leader, follower)]
        self._base = base

    def changed(self, part: str) -> list[T]:
        """The sides that changed it, the leader first; both if neither did."""
        changed = [side for side, now in self._sides if now.get(part) != self._base.get(part)]
        return changed or [side for side, _ in self._sides]

    def value(self, part: str) -> Any:
        first, *other = (getattr(side, part) for side in self.changed(part))
        return first | other[0] | first if other and isinstance(first, dict) else first


def merge_records(
    ours: Record, theirs: Record, base: Base, *, we_lead: bool
) -> tuple[Record, bool]:
    """The record, and whether it now holds two versions for a person to choose between."""
    sides = _Sides(ours, theirs, base) if we_lead else _Sides(theirs, ours, base)
    if _own_words(ours) == _own_words(theirs):
        text, twofold = max(sides.changed("text"), key=_progress), False
    else:
        edited = sides.changed("own")
        edited = [
            side for side in edited if _own_words(side) and not is_as_captured(side)
        ] or edited
        text = _with_both(ours, theirs) if edited[1:] else edited[0]
        twofold = text not in (ours, theirs)
    return replace(text, **{part: sides.value(part) for part in _APART}), twofold


def unredacted(theirs: Record, ours: Record) -> Record:
    """With our words where the other store's patterns took them out of an otherwise equal line."""
    own = [ours.title, *ours.body.split("\n")]

    def restored(line: str) -> str:
        if REDACTED not in line or line in own:
            return line
        pattern = re.compile(_as_pattern(line))
        return next(filter(pattern.fullmatch, own), line)

    body = "\n".join(map(restored, theirs.body.split("\n")))
    whole = resealed(replace(theirs, title=restored(theirs.title), body=body), theirs)
    # A store does not send what only its patterns changed, so that was a person's edit.
    return theirs if whole == ours else whole


def _as_pattern(line: str) -> str:
    """Its groups are atomic, so that many redactions in a line cost no backtracking."""
    first, *middle, last = map(re.escape, line.split(REDACTED))
    return "".join([first, *(f"(?>.+?{part})" for part in middle), f".+{last}"])


def _own_words(record: Record) -> str:
    """What a person wrote in it, or may have: that cannot be made again, as the rest can."""
    if record.type == "mental_model":
        return "\n".join([record.title, record.query or "", *record.own_lines])
    if record.seal is None or record.is_edited:
        return f"{record.title}\n{record.body}"
    kept = record.body[: record.seal.kept_chars]
    return kept and f"{record.title}\n{kept}"


def _progress(record: Record) -> tuple[object, ...]:
    return record.seal.turns if record.seal else 0, record.latest_at, record.written_by != "rules"


def _with_both(ours: Record, theirs: Record) -> Record:
    """In one record, so that superseding or forgetting it covers both."""
    for holder, held in ((ours, theirs), (theirs, ours)):
        if holder.body.startswith(f"{held.body}\n\n{OTHER_VERSION}\n") or any(
            block.strip() == _quoted(held, holder)
            for block in holder.body.split(f"\n{OTHER_VERSION}\n")[1:]
        ):
            return holder
    return replace(ours, body=f"{ours.body}\n\n{OTHER_VERSION}\n\n{_quoted(theirs, ours)}")


def _quoted(version: Record, beside: Record) -> str:
    title, *lines = _own_words(version).split("\n")
    if title != beside.title and not any(title.rstrip("…") in line for line in lines):
        lines.insert(0, title)
    return "\n".join(f"> {line}".rstrip() for line in lines)


def merge_sessions(leader: Session, follower: Session, base: Base) -> Session:
    sides = _Sides(leader, follower, base)
    return replace(
        leader,
        origin=max(sides.changed("origin"), key=lambda side: side.turns).origin,
        project=sides.value("project"),
        inherited=min(leader.inherited, follower.inherited),
        started_at=min(leader, follower, key=lambda side: side.inherited).started_at,
        metadata=sides.value("metadata"),
        updated_at=max(leader.updated_at, follower.updated_at),
        stopped=leader.stopped or follower.stopped,
        live=leader.live or follower.live,
    )


def merge_turns(
    leader: Sequence[Turn], follower: Sequence[Turn]
) -> tuple[list[Turn], dict[int, int]]:
    """The leader's, and then those that only the follower has; and the follower's new numbers."""
    merged = {turn.number: turn for turn in leader}
    unmatched, rest = dict(merged), []
    for turn in follower:
        if (other := merged.get(turn.number)) and _is_same(turn, other):
            # Each store has redacted what arrived with its own patterns, and keeps its own words.
            best = max(other, turn, key=lambda each: (-_redactions(each), each.via == "context"))
            merged[turn.number] = replace(best, rewound=other.rewound or turn.rewound)
            del unmatched[turn.number]
        else:
            rest.append(turn)
    # A session that went on in both stores. Turns are counted: a second "yes" is no repeat.
    spare: defaultdict[object, list[int]] = defaultdict(list)
    for turn in reversed(unmatched.values()):
        spare[turn.words].append(turn.number)
    last, numbers = max(merged, default=0), {}
    for turn in rest:
        if spare[turn.words]:
            numbers[turn.number] = spare[turn.words].pop()
        else:
            last = numbers[turn.number] = max(last + 1, turn.number)
            merged[last] = replace(turn, number=last)
    return list(merged.values()), numbers


def _is_same(one: Turn, other: Turn) -> bool:
    """One store may redact more than another."""
    return one.words == other.words or (
        (one.role, one.at) == (other.role, other.at) and _redactions(one) + _redactions(other) > 0
    )


def _redactions(turn: Turn) -> int:
    return turn.text.count(REDACTED) + (turn.call.error.count(REDACTED) if turn.call else 0)
