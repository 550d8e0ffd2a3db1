"""Tell new turns from those that are archived already.

The same words can arrive from a hook's payload, its transcript, a copy of that, a fork, or a
conversation that is sent again. Formats have no ids in common, so turns are matched by content,
and counted: the second "yes" of a session is not a repeat of the first.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile

from backstory.core.ids import digest, gist_id
from backstory.core.sessions import Batch, Bookmark, Session, Turn
from backstory.privacy.tombstones import salted
from backstory.store import Store

_RECENT_TURNS = 500  # how far a transcript may have run ahead of a hook's event
_JOINED_TURNS = 100


def new_turns(
    store: Store, session: Session | None, batch: Batch, bookmark: Bookmark
) -> tuple[list[Turn], int]:
    """A batch's new turns, and how many of its transcript's leading ones a fork inherited.

    Moves the bookmark on, as if the new turns were now archived.
    """
    if session and batch.origin.client is None and not bookmark.read:
        opening = islice(store.turns(gist_id(session.id)), 1)
        if list(map(_mark, opening)) != list(map(_mark, batch.turns[:1])):
            return _continuation(store, session, batch.turns), 0
    if batch.from_start:
        bookmark.read, bookmark.archived, bookmark.ahead = 0, 0, []
    inherited = session.inherited if session else bookmark.read + _copied(store, batch)
    new = batch.turns[max(inherited - bookmark.read, 0) :]
    archived = session.turns if session else 0
    ahead = Counter(bookmark.ahead)
    if archived > bookmark.archived:
        ahead.update(map(_mark, store.turns(gist_id(bookmark.session_id), bookmark.archived)))
    if ahead:
        new = [turn for turn in new if not _take(ahead, _mark(turn))]
    bookmark.cursor, bookmark.ahead = batch.cursor, list(ahead.elements())
    bookmark.read += len(batch.turns)
    bookmark.archived = archived + len(new)
    return new, inherited


def beyond_transcript(store: Store, session: Session | None, turns: Sequence[Turn]) -> list[Turn]:
    """Those of a hook's own words that its transcript has not given."""
    if session is None or not turns:
        return list(turns)
    recent = list(store.turns(gist_id(session.id), max(session.turns - _RECENT_TURNS, 0)))
    said = {(turn.role, turn.text.strip()) for turn in recent}
    # A hook may give as one answer what the transcript gives as several messages.
    answers = (t.text for t in recent[-_JOINED_TURNS:] if t.role == "assistant" and not t.via)
    if turns[-1].role == "assistant" and _joined(answers).endswith(_joined([turns[-1].text])):
        turns = turns[:-1]
    return [turn for turn in turns if (turn.role, turn.text.strip()) not in said]


def _joined(texts: Iterable[str]) -> str:
    return "".join("".join(texts).split())


def _continuation(store: Store, session: Session, turns: Sequence[Turn]) -> list[Turn]:
    """For a conversation that is sent not whole, but as a window or as just what was added."""
    archived = list(store.turns(gist_id(session.id)))
    old, given = list(map(_mark, archived)), list(map(_mark, turns))
    if all(turn.at for turn in turns):
        timed = {(mark, turn.at) for turn, mark in zip(archived, old, strict=True)}
        return [t for t, mark in zip(turns, given, strict=True) if (mark, t.at) not in timed]
    overlaps = (n for n in range(min(len(old), len(given)), 0, -1) if old[-n:] == given[:n])
    return list(turns[next(overlaps, 0) :])


def _copied(store: Store, batch: Batch) -> int:
    """How many of a new session's leading turns are copies from the session that it forked."""
    if not (lineage := batch.origin.lineage):
        return 0
    seen = Counter(_mark(t) for id in store.search.relatives(lineage) for t in store.turns(id))
    forgotten = [
        tombstone.until
        for tombstone in store.tombstones().values()
        if tombstone.until and tombstone.lineage == salted(tombstone.id, lineage)
    ]

    def is_copy(turn: Turn) -> bool:
        if forgotten and (turn.at is None or turn.at <= max(forgotten)):
            return True
        return _take(seen, _mark(turn))

    return len(list(takewhile(is_copy, batch.turns)))


def _mark(turn: Turn) -> str:
    return digest(turn.role, turn.speaker or "", turn.text.strip(), length=12)


def _take(counts: Counter[str], mark: str) -> bool:
    if counts[mark] <= 0:
        return False
    counts[mark] -= 1
    return True
