"""Tell new turns from those that are archived already.

The same words can arrive from a hook's payload, its transcript, a copy of that, a fork, or a
conversation that is sent again. Formats have no ids in common, so turns are matched by content,
and counted: the second "yes" of a session is not a repeat of the first.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import compress, islice, takewhile
from operator import eq

from backstory.clients.message_text import DELEGATION, clean, delegated, read_prompt
from backstory.core.ids import digest, gist_id
from backstory.core.sessions import Batch, Bookmark, Origin, Session, Turn
from backstory.store import Store

_RECENT_TURNS = 500  # how far a transcript may have run ahead of a hook's event
_JOINED_TURNS = 100
# How many opening messages show that a conversation is being sent again: an exchange, or three
# where its sender is known to send parts.
_OPENING, _OPENING_OF_PARTS = 2, 6
# A UUID or the like. Ids such as `1` and `chat` are given to many conversations.
_UNIQUE_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=[a-z]{0,15}\d)[a-z0-9]{16}", re.IGNORECASE)
_SAME_SITTING = timedelta(minutes=30)


def new_turns(
    store: Store, session: Session | None, batch: Batch, bookmark: Bookmark
) -> tuple[list[Turn], int]:
    """A batch's new turns, and how many of its transcript's leading ones a fork inherited.

    Moves the bookmark on, as if the new turns were now archived.
    """
    if batch.from_start:
        bookmark.read, bookmark.archived, bookmark.ahead = 0, 0, []
    inherited = session.inherited if session else bookmark.read + _copied(store, batch)
    new = batch.turns[max(inherited - bookmark.read, 0) :]
    archived = session.turns if session else 0
    ahead = Counter(bookmark.ahead)
    if archived > bookmark.archived:
        unread = store.turns(gist_id(bookmark.session_id), bookmark.archived)
        if batch.lacks_rewound:  # so the same words, said later, are no repeat of those
            given = {(turn.words, turn.at) for turn in batch.turns}
            unread = (turn for turn in unread if not turn.rewound or (turn.words, turn.at) in given)
        ahead.update(map(_key, unread))
    if ahead:
        new = [turn for turn in new if not _take(ahead, _key(turn))]
    bookmark.cursor, bookmark.ahead = batch.cursor, list(ahead.elements())
    bookmark.read += len(batch.turns)
    bookmark.archived = archived + len(new)
    return new, inherited


def beyond_transcript(store: Store, session: Session | None, turns: Sequence[Turn]) -> list[Turn]:
    """Those of a hook's own words that its transcript has not given."""
    if session is None or not turns:
        return list(turns)
    recent = list(store.turns(gist_id(session.id), max(session.turns - _RECENT_TURNS, 0)))
    said = {turn.words for turn in recent if not turn.rewound}
    # A hook may give as one answer what the transcript gives as several messages.
    answers = (t.text for t in recent[-_JOINED_TURNS:] if t.role == "assistant" and not t.via)
    if turns[-1].role == "assistant" and _joined(answers).endswith(_joined([turns[-1].text])):
        turns = turns[:-1]
    return [turn for turn in turns if turn.words not in said]


def _joined(texts: Iterable[str]) -> str:
    return "".join("".join(texts).split())


def new_messages(
    store: Store, session: Session, batch: Batch, bookmark: Bookmark, *, is_sent: bool
) -> tuple[list[Turn], bool]:
    """For a conversation that may come whole, as a window, or as just what was added.

    Gives the new turns, and whether they came as a part. In doubt, a turn is new.
    """
    archived, turns = list(store.turns(gist_id(session.id))), batch.turns
    key = _plain_key if is_sent else _key  # the latter is too slow for every message
    keys = old = list(map(key, archived))
    given = list(map(key, turns))
    is_timed = all(turn.at for turn in turns)
    # A sender may stamp the whole history anew each time.
    if is_timed and not (len(old) > _OPENING + 1 and given[: len(old)] == old and given != old):
        old, given = _with_times(archived, old), _with_times(turns, given)
    else:
        is_timed = False
    shared = _shared(old, given)
    start = 0  # where in the archive the given turns begin
    if is_timed and _times_tell(archived, turns):
        known = _in_any_order(old, given)
    elif shared >= min(len(old), _OPENING_OF_PARTS if session.in_parts else _OPENING):
        known = _in_resent(old, given, shared)
    elif not is_sent and (found := _find(given, old)) is not None:  # a file, imported again
        start, known = found, [True] * len(given)
    else:
        # A window may keep the first message, which sets the task.
        overlap = _overlap(old, given)
        if shared == 1 and (pinned := _overlap(old, given[1:])) >= max(overlap, _OPENING):
            overlap = pinned + 1
        start, known = len(old), [index < overlap for index in range(len(given))]
    new = [turn for turn, is_known in zip(turns, known, strict=True) if not is_known]
    # The rest of a long file is matched as a transcript's is.
    bookmark.ahead = keys[start + sum(known) :] if any(known) else []
    bookmark.read, bookmark.archived = len(turns), session.turns + len(new)
    return new, is_sent and bool(new) and start == len(old)


def _with_times(turns: Sequence[Turn], keys: list[str]) -> list[str]:
    return [f"{key} {t.at and t.at.timestamp()}" for t, key in zip(turns, keys, strict=True)]


def _times_tell(archived: Sequence[Turn], given: Sequence[Turn]) -> bool:
    """Whether times are fine enough that each side says only one thing at each of them."""
    said = {(turn.role, turn.at): turn.words for turn in given}
    return len(said) == len(given) and all(
        said.get((turn.role, turn.at), turn.words) == turn.words for turn in archived
    )


def _in_any_order(old: list[str], given: list[str]) -> list[bool]:
    counts = Counter(old)
    return [_take(counts, key) for key in given]


def _in_resent(old: list[str], given: list[str], shared: int) -> list[bool]:
    """Which are archived, of a history that may have been trimmed, edited or added to."""
    end = found = 0
    while end < len(given) and found < len(old):
        found, end = found + (given[end] == old[found]), end + 1
    if found < len(old):  # not all of the archive is there: where is its end?
        ends = (n for n in range(shared + 1, len(given) + 1) if given[n - 1] == old[-1])
        runs = {n: _shared(reversed(old), reversed(given[:n])) for n in ends}
        end = max(runs, key=runs.__getitem__, default=0)
        if runs.get(end, 0) < _OPENING:
            end = len(list(takewhile(bool, _in_any_order(old, given))))
    return _in_any_order(old, given[:end]) + [False] * (len(given) - end)


def _shared(one: Iterable[str], other: Iterable[str]) -> int:
    return len(list(takewhile(bool, map(eq, one, other))))


def _find(run: list[str], keys: list[str]) -> int | None:
    starts = (index for index, key in enumerate(keys) if [key] == run[:1])
    return next((index for index in starts if keys[index : index + len(run)] == run), None)


def _overlap(old: list[str], given: list[str]) -> int:
    lengths = range(min(len(old), len(given)), 0, -1)
    return next((n for n in lengths if old[-n] == given[0] and old[-n:] == given[:n]), 0)


def possible_ids(turns: Sequence[Turn], name: str) -> list[str]:
    """The id that its words give a conversation, and then those it had while shorter."""
    ids, running = [], ""
    for words in _with_times(turns, list(map(_key, turns))):
        running = digest(running, words, length=16)
        ids.append(f"{name}-{running}")
    return ids[::-1]


def is_version(store: Store, id: str, turns: Sequence[Turn]) -> bool:
    """Whether the turns are an archived session's, as it was earlier or as it has gone on."""
    archived = list(store.turns(gist_id(id)))
    pairs = zip(archived, turns, strict=False)
    if all(old.via == "forgotten" or _key(old) == _key(new) for old, new in pairs):
        return True
    return all(_in_any_order(list(map(_key, archived)), list(map(_key, turns))))


def is_unique(session_id: str) -> bool:
    return _UNIQUE_ID.search(session_id) is not None


def belongs_to(store: Store, session: Session, turns: Sequence[Turn], project: str) -> bool:
    """Whether turns that a file gives under a session's id are that session's, or another's."""
    began = turns[0].at
    is_next = began and timedelta() < began - session.updated_at <= _SAME_SITTING
    if is_next and project == session.project:
        return True
    archived = list(store.turns(gist_id(session.id)))
    old, given = list(map(_plain_key, archived)), list(map(_plain_key, turns))
    if _overlap(old, given) >= (1 if began and began == session.updated_at else _OPENING):
        return True
    # It may have been edited. Neither greetings nor one long opening are most of it on both counts.
    shared = list(compress(turns, _in_any_order(old, given)))
    if all(2 * size(shared) > min(size(archived), size(turns)) for size in (len, _characters)):
        return True
    return is_version(store, session.id, turns)


def _characters(turns: Sequence[Turn]) -> int:
    return sum(len(turn.text) for turn in turns)


def _copied(store: Store, batch: Batch) -> int:
    """How many of a new session's leading turns are copies from the session that it forked."""
    if not (lineage := batch.origin.lineage):
        return 0
    seen = Counter(_key(t) for id in store.search.relatives(lineage) for t in store.turns(id))
    forgotten = store.forgotten.copies(lineage, batch.turns)
    copies = (_take(seen, _key(turn)) or n < forgotten for n, turn in enumerate(batch.turns))
    return len(list(takewhile(bool, copies)))


def holder(store: Store, origin: Origin, turn: Sequence[Turn], place: int) -> str | None:
    """The relative that has this turn, if one is given, at that place in its transcript."""
    for id in store.search.relatives(origin.lineage or ""):
        if (other := store.session(id)) and other.inherited < place:
            own = islice(store.turns(id, place - other.inherited - 1), 1)
            if turn and list(map(_key, own)) == list(map(_key, turn)):
                return id
    return None


def _plain_key(turn: Turn) -> str:
    return digest(*turn.words, length=12)


def _key(turn: Turn) -> str:
    """Of its words as they would be read today, since they may have been archived long ago."""
    role, speaker, text = turn.words
    if role == "user" and text.startswith(DELEGATION):
        role, text = "assistant", delegated(text)
    elif turn.role == "user" and (text.startswith(("<", "#")) or text.endswith(">")):
        text = read_prompt(text).text or text
    return digest(role, speaker, clean(text), length=12)


def _take(counts: Counter[str], key: str) -> bool:
    if counts[key] <= 0:
        return False
    counts[key] -= 1
    return True
