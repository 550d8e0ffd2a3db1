"""A session and its forks share turns, which are stored once. They stay while one of them does."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from backstory.core.ids import Address, gist_id
from backstory.core.sessions import Session, Turn
from backstory.store import Store
from backstory.store.renumber import Renumbering


class Handover(NamedTuple):
    heir: Session  # as it will be
    turns: list[tuple[str, Turn]]  # that it takes over, each with the session that held it


def handovers(
    sessions: Mapping[str, Session], gone: Container[str], turns_of: Callable[[str], Iterable[Turn]]
) -> Iterator[Handover]:
    taken: dict[str, tuple[str, int]] = {}  # a session that goes -> its heir, and up to where
    forks = (session for id, session in sessions.items() if session.inherited and id not in gone)
    for fork in sorted(forks, key=lambda session: (-session.inherited, session.id)):
        heir, turns = fork, list[tuple[str, Turn]]()
        while (id := _parent(heir, sessions)) and id in gone:
            parent, (holder, reach) = sessions[id], taken.get(id, ("", 0))
            if reach >= heir.inherited:
                heir = replace(heir, origin=replace(heir.origin, parent=holder))
                break
            shared = list(islice(turns_of(id), heir.inherited - parent.inherited))
            taken[id], turns = (gist_id(fork.id), heir.inherited), [(id, t) for t in shared] + turns
            heir = replace(
                heir,
                origin=replace(heir.origin, parent=parent.origin.parent),
                started_at=min(heir.started_at, parent.started_at),
                inherited=heir.inherited - len(shared),
                turns=heir.turns + len(shared),
            )
            if not shared:
                break
        if heir != fork:
            yield Handover(heir, turns)


def _parent(fork: Session, sessions: Mapping[str, Session]) -> str | None:
    """The session that holds the last turn that it inherited. Format 1 did not say which."""
    holders = [
        id
        for id, other in sessions.items()
        if other.origin.lineage == fork.origin.lineage
        and other.inherited < fork.inherited <= other.inherited + other.turns
    ]
    if fork.origin.parent:
        return fork.origin.parent if fork.origin.parent in holders else None
    return max(holders, key=lambda id: sessions[id].updated_at, default=None)


def hand_over(store: Store, handover: Handover) -> None:
    """The header goes last, so that a run that was cut short comes here again."""
    heir, shared = handover
    own = list(store.turns(id := gist_id(heir.id)))
    before = store.session(id) or heir
    if shared and [(t.at, t.words) for t in own[:1]] != [(t.at, t.words) for _, t in shared[:1]]:
        turns = [replace(turn, number=n) for n, (_, turn) in enumerate(shared, 1)]
        turns += [replace(turn, number=turn.number + len(shared)) for turn in own]
        store.rewrite(replace(before, turns=heir.turns), turns)
        renumbering = Renumbering()
        renumbering.move(id, {turn.number: turn.number + len(shared) for turn in own})
        renumbering.apply_to(store)
        for number, (holder, turn) in enumerate(shared, 1):  # what was superseded stays so
            renumbering.names[str(Address(holder, turn.number))] = str(Address(id, number))
        for change in list(renumbering.status_changes(store.status_changes())):
            store.add_status_change(change)
        before = replace(before, turns=heir.turns)
    store.append(replace(heir, turns=before.turns), ())
