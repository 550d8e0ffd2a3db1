"""Find the archived turns that a person has since gone back on."""

from itertools import takewhile
from operator import attrgetter, eq

from msgspec.structs import replace

from backstory.clients.reader import checksum
from backstory.core.sessions import Batch, Rewind, Turn


def marked(archived: list[Turn], batch: Batch) -> list[Turn]:
    """A session's turns, with `rewound` as this batch of its transcript shows it."""
    turns = list(archived)
    if batch.lacks_rewound:
        _restore(turns, batch)
        if (start := _first_deleted(turns, batch)) is not None:
            turns[start:] = [replace(turn, rewound=True) for turn in turns[start:]]
    kept = {(t.words, t.at) for t in batch.turns if t.role == "user" and not t.rewound}
    for rewind in batch.rewinds:
        if (start := _first_undone(turns, rewind, batch)) is None or turns[start].rewound:
            continue
        # When a transcript is read again, the archive already has what followed the rewind.
        rest = takewhile(lambda turn: (turn.words, turn.at) not in kept, turns[start + 1 :])
        undone = [turns[start], *rest]
        turns[start : start + len(undone)] = [replace(turn, rewound=True) for turn in undone]
    return turns


def _first_undone(turns: list[Turn], rewind: Rewind, batch: Batch) -> int | None:
    def is_named(turn: Turn) -> bool:
        return rewind.at in (None, turn.at) and checksum(turn.text) == rewind.checksum

    if named := [index for index, turn in enumerate(turns) if is_named(turn)]:
        return named[-1]
    if rewind.at is None or any(map(is_named, batch.turns)):
        return None
    # That turn was forgotten, said in a pause or inherited by a fork.
    later = (n for n, t in enumerate(turns) if t.at and t.at >= rewind.at and not t.rewound)
    return next(later, None)


def _first_deleted(turns: list[Turn], batch: Batch) -> int | None:
    """Where the transcript parts from the archive, if it goes on from there in another way."""
    given = list(filter(_is_talk, batch.turns))
    old = [turn for turn in turns if _is_talk(turn) and not turn.rewound]
    if given and not batch.from_start:
        old = [turn for turn in old if turn.at and given[0].at and turn.at >= given[0].at]
    # A time of its own tells more than words, which another release may have redacted otherwise.
    times = {(turn.role, turn.at) for turn in given}
    by_time = len(times) == len(given) and len({at for _, at in times}) > 1
    key = attrgetter("role", "at") if by_time else attrgetter("words")
    shared = len(list(takewhile(bool, map(eq, map(key, old), map(key, given)))))
    # Another client may have summed up the whole session, to make room.
    may_lose_all = batch.from_start and (batch.origin.is_chat or batch.origin.client == "opencode")
    old, given = old[shared:], given[shared:]
    if not (old and given and (shared or may_lose_all)):
        return None
    if old[0].at and given[0].at and given[0].at < old[0].at:  # an older copy
        return None
    salient = [old[0], *(turn for turn in old if turn.role == "user")]
    if not set(map(key, salient)).isdisjoint(map(key, given)):
        return None
    return turns.index(old[0])


def _restore(turns: list[Turn], batch: Batch) -> None:
    """A rewind can be taken back, until the session goes on."""
    standing = {(turn.words, turn.at) for turn in batch.turns if not turn.rewound}
    for index in reversed(range(len(turns))):
        turn = turns[index]
        if not turn.rewound:
            break
        if (turn.words, turn.at) in standing:
            turns[index] = replace(turn, rewound=False)


def _is_talk(turn: Turn) -> bool:
    return turn.call is None and turn.via in (None, "command", "plan")
