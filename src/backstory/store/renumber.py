"""Keep citations true when turns get new numbers, as in a merge, or when a fork takes some over."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta

from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import CITATION, Address, line_digest
from backstory.core.records import Record
from backstory.core.statuses import StatusChange
from backstory.store.base import Store
from backstory.store.tombstone_filter import resealed

_TICK = timedelta(microseconds=1)


class Renumbering:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # a turn's or a bullet's old id -> its new one

    def move(self, session: str, numbers: Mapping[int, int]) -> None:
        for old, new in numbers.items():
            if old != new:
                self.names[str(Address(session, old))] = str(Address(session, new))

    def apply_to(self, store: Store) -> None:
        records = store.records(Filter(), EVERY) if self.names else []
        for record in records:  # first, as one may name another's bullets
            self.record(record)
        for record in records:
            if (new := self.record(record)) != record:
                store.put_record(new)

    def record(self, record: Record) -> Record:
        """A bullet's id follows from its line, so this learns the new ids of the record's."""
        if not self.names:
            return record

        def cited(found: re.Match[str]) -> str:
            if not found[1].startswith("t"):
                return f"[{self._name(found[1])}]"
            return f"[{self._name(f'{record.id}:{found[1]}').rpartition(':')[2]}]"

        def text(old: str) -> str:
            return CITATION.sub(cited, old)

        ids = {bullet.id: Bullet(text(bullet.line)).id for bullet in record.bullets()}
        self.names |= {f"{record.id}:{a}": f"{record.id}:{b}" for a, b in ids.items() if a != b}
        if seal := record.seal:
            lines = {line_digest(line): line_digest(text(line)) for line in record.body.split("\n")}
            of = " ".join(lines.get(each, each) for each in seal.of.split(" "))
            seal = replace(seal, of=of, kept_chars=len(text(record.body[: seal.kept_chars])))
            if first := self.names.get(f"{record.id}:t1"):  # all of them have moved up
                by, counts = (
                    (Address.parse(first).turn or 1) - 1,
                    ("turns", "kept_turns", "learned"),
                )
                seal = replace(
                    seal, **{m: getattr(seal, m) and getattr(seal, m) + by for m in counts}
                )
        new = replace(
            record,
            body=text(record.body),
            sources=tuple(map(self._name, record.sources)),
            superseded_by=record.superseded_by and self._name(record.superseded_by),
            supersedes={self._name(id): why for id, why in record.supersedes.items()},
            highlights=tuple(ids.get(id, id) for id in record.highlights),
            quotations={
                ids.get(id, id): tuple(map(text, q)) for id, q in record.quotations.items()
            },
            seal=seal,
        )
        return resealed(new, record)

    def status_changes(
        self, outdated: Iterable[StatusChange], others: Iterable[StatusChange] = ()
    ) -> Iterator[StatusChange]:
        """What to add to the log. `others` go by the new numbers, and may mean the same ids."""
        if not self.names:
            return
        theirs, moved = _latest(others), dict[str, StatusChange]()
        for old in _latest(outdated).values():
            new = replace(
                old,
                id=self._name(old.id),
                by=old.by and self._name(old.by),
                turns=tuple(map(self._name, old.turns)),
                spans=tuple(replace(span, turn=self._name(span.turn)) for span in old.spans),
            )
            if new != old:
                moved[new.id] = replace(new, at=old.at + 2 * _TICK)
            if new.id != old.id and old.change == "superseded":
                undo = StatusChange(change="restored", id=old.id, at=old.at)
                yield replace(theirs.get(old.id, undo), at=old.at + _TICK)
        yield from moved.values()

    def _name(self, id: str) -> str:
        return self.names.get(id, id)


def _latest(changes: Iterable[StatusChange]) -> dict[str, StatusChange]:
    return {each.id: each for each in sorted(changes, key=lambda c: c.at) if each.change != "used"}
