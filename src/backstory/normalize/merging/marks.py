"""Marks merge by union. What is left to decide is a memory that both stores superseded."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from backstory.core import time
from backstory.core.ids import parse_address
from backstory.core.records import Record
from backstory.core.standing import Mark
from backstory.normalize.marking import apply_mark
from backstory.store import Store


class Supersessions:
    """Where each store has marked a memory without the other's knowing, the latest mark holds."""

    def __init__(self, ours: set[Mark], theirs: set[Mark]) -> None:
        self._latest = {mark.id: mark for mark in _in_order(ours | theirs)}
        self._arrived = {mark.id for mark in _in_order(theirs - ours)}
        disputed = {m.id for m in _in_order(ours - theirs)} & {m.id for m in _in_order(theirs)}
        self._verdicts = {id: self._latest[id].by for id in disputed}
        parties = (id for m in _in_order(ours | theirs) if m.id in disputed for id in (m.id, m.by))
        self.concerned = {parse_address(id).base for id in parties if id}

    def settled(self, record: Record, forgotten: Collection[str]) -> Record:
        def holds(old: str) -> bool:
            by = self._verdicts.get(old, record.id)
            is_gone = old in forgotten or parse_address(old).base in forgotten
            return not is_gone and by is not None and parse_address(by).base == record.id

        return replace(
            record,
            superseded_by=self._verdicts.get(record.id, record.superseded_by),
            supersedes={old: why for old, why in record.supersedes.items() if holds(old)},
        )

    def break_rings(self, store: Store) -> set[str]:
        """If each of two memories replaced the other, both would be hidden. Returns projects."""
        touched: set[str] = set()
        for id in sorted(self._arrived):
            standing = store.standing()
            ring = standing.chain(id)
            marks = [self._latest[each] for each in ring if each in self._latest]
            if standing.replaced.get(ring[-1]) == id and (chosen := _in_order(marks)[-1].by):
                touched |= apply_mark(store, Mark(change="restored", id=chosen, at=time.now()))
        return touched


def _in_order(marks: Iterable[Mark]) -> list[Mark]:
    replacing = (mark for mark in marks if mark.change in ("superseded", "restored"))
    return sorted(replacing, key=lambda mark: (mark.at, mark.by or ""))
