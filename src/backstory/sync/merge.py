"""Apply a bundle's status changes, sessions and records, a batch at a time. It can be run again."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from backstory.core import time
from backstory.core.ids import Address, gist_id
from backstory.core.records import Record
from backstory.core.results import Merged
from backstory.core.sessions import Session, Turn
from backstory.core.statuses import StatusChange
from backstory.gist.write import write_gist
from backstory.home.writer import TURNS_PER_BATCH, Writer
from backstory.local.layout import GLOBAL
from backstory.sync.bundle import record_name, session_name
from backstory.sync.incoming import IncomingBundle
from backstory.sync.versions import Base, base_of, merge_records, merge_sessions, merge_turns

_RECORD_TURNS = 20  # what writing a record costs, in turns

_Step = tuple[int, Callable[[], None]]  # its cost, and a write


class Merger:
    def __init__(
        self,
        writer: Writer,
        incoming: IncomingBundle,
        bases: dict[str, Base] | None,
        excluded: Container[str],
    ) -> None:
        """`bases` are by file name, and are brought up to date.

        With them the other store leads, since others have seen its turns' numbers. Without, we do.
        """
        self._writer, self._store, self._incoming = writer, writer.store, incoming
        self._we_lead, self._bases = bases is None, {} if bases is None else bases
        self._excluded = excluded
        self.result = Merged()
        self._renumbered: set[str] = set()
        self._gists_due: set[str] = set()

    def run(self, status_changes: set[StatusChange], on_step: Callable[[], None]) -> Merged:
        store, ours = self._store, set(self._store.status_changes())
        self._supersessions = Supersessions(ours, status_changes)
        if new := sorted(status_changes - ours, key=lambda change: (change.at, change.id)):
            with self._writer.batch() as touched:
                for change in new:
                    store.add_status_change(change)
                    record = change.change != "used" and store.record(Address.parse(change.id).base)
                    touched.update((record.project, GLOBAL) if record else ())
            self.result.marks = len(new)
        self._in_batches(self._steps(on_step))
        due = sorted(self._gists_due)
        self._in_batches((_RECORD_TURNS, partial(self._catch_up, id)) for id in due)
        if new or self._supersessions.concerned:
            with self._writer.batch():
                for record in filter(None, map(store.record, self._supersessions.concerned)):
                    store.put_record(self._supersessions.settled(record, store.tombstones()))
                self._supersessions.break_rings(self._writer)
        self.result.problems += self._incoming.damaged.values()
        return self.result

    def _steps(self, on_step: Callable[[], None]) -> Iterator[_Step]:
        """Reading and redacting happen here, outside the lock."""
        for session, turns in self._incoming.sessions():
            on_step()
            kept = self._incoming.kept_session(gist_id(session.id), session, turns)
            yield len(turns) + _RECORD_TURNS, partial(self._merge_session, *kept)
        for record in self._incoming.records():
            on_step()
            rest = self._incoming.kept_record(record)
            yield _RECORD_TURNS, partial(self._merge_record, record.id, rest)

    def _in_batches(self, steps: Iterable[_Step]) -> None:
        waiting: list[Callable[[], None]] = []
        load = 0
        for cost, step in steps:
            waiting.append(step)
            if (load := load + cost) >= TURNS_PER_BATCH:
                self._write(waiting)
                waiting, load = [], 0
        self._write(waiting)

    def _write(self, steps: Sequence[Callable[[], None]]) -> None:
        if steps:
            with self._writer.batch():
                for step in steps:
                    step()

    def _merge_session(self, theirs: Session, their_turns: list[Turn]) -> None:
        store, forgotten = self._store, self._store.forgotten
        ours, name = store.session(id := gist_id(theirs.id)), session_name(id)
        if ours is None and (forgotten.refuses(theirs) or theirs.project in self._excluded):
            self.result.refused.update([name] if forgotten.refuses(theirs) else [])
            self.result.left_out += 1
            return
        theirs, their_turns = forgotten.session(theirs), forgotten.turns(theirs, their_turns)
        our_turns = list(store.turns(id))
        sides = [(ours or theirs, our_turns), (theirs, their_turns)]
        (leader, first), (follower, second) = sides if self._we_lead else sides[::-1]
        turns = merge_turns(first, second)
        session = merge_sessions(leader, follower, self._bases.get(name, {}))
        session = replace(session, turns=turns[-1].number)
        self._bases[name] = base_of(theirs)
        self._gists_due.add(id)  # even if a run that was cut short has done the rest
        if turns[: len(second)] != second:
            self._renumbered.add(id)
        if (session, turns) == (ours, our_turns):
            return
        if turns[: len(our_turns)] == our_turns:
            store.append(session, turns[len(our_turns) :])
        else:
            store.put_state("draft", id, b"")
            store.rewrite(session, turns)
        self.result.sessions += 1
        self.result.turns += len(turns) - len(our_turns)
        self.result.projects.add(session.project)

    def _merge_record(self, id: str, theirs: Record | None) -> None:
        store, name = self._store, record_name(id)
        if (theirs := theirs and store.forgotten.record(theirs)) is None:
            self.result.refused.add(name)
            return
        record, twofold = theirs, False
        if ours := store.record(id):
            base = self._bases.get(name, {})
            record, twofold = merge_records(ours, theirs, base, we_lead=self._we_lead)
        elif theirs.project in self._excluded:
            return
        record = self._supersessions.settled(record, store.tombstones())
        if record != ours:
            self._writer.keep(record, ours)
            if store.record(id) is None:  # its file here is broken, and a person's to mend
                return
            self._gists_due.update([id] if record.type == "gist" else [])
            self.result.records += 1
            self.result.projects.add(record.project)
            self.result.conflicts += [id] * twofold
        self._bases[name] = base_of(theirs)

    def _catch_up(self, id: str) -> None:
        """Neither store's gist may cover all the turns that the two have together."""
        session, gist = self._store.session(id), self._store.record(id)
        if session is None or (gist and not gist.seal):
            return
        if not (gist and gist.seal) or gist.seal.turns < session.turns or id in self._renumbered:
            write_gist(self._store, self._writer.templates, session, ())


class Supersessions:
    """Where each store has marked a memory without the other's knowing, the latest mark holds."""

    def __init__(self, ours: set[StatusChange], theirs: set[StatusChange]) -> None:
        self._latest = {change.id: change for change in _in_order(ours | theirs)}
        self._arrived = {change.id for change in _in_order(theirs - ours)}
        disputed = {m.id for m in _in_order(ours - theirs)} & {m.id for m in _in_order(theirs)}
        self._verdicts = {id: self._latest[id].by for id in disputed}
        parties = (id for m in _in_order(ours | theirs) if m.id in disputed for id in (m.id, m.by))
        self.concerned = {Address.parse(id).base for id in parties if id}

    def settled(self, record: Record, forgotten: Collection[str]) -> Record:
        def holds(old: str) -> bool:
            by = self._verdicts.get(old, record.id)
            is_gone = old in forgotten or Address.parse(old).base in forgotten
            return not is_gone and by is not None and Address.parse(by).base == record.id

        return replace(
            record,
            superseded_by=self._verdicts.get(record.id, record.superseded_by),
            supersedes={old: why for old, why in record.supersedes.items() if holds(old)},
        )

    def break_rings(self, writer: Writer) -> None:
        """If each of two memories replaced the other, both would be hidden."""
        for id in sorted(self._arrived):
            statuses = writer.store.statuses()
            ring = statuses.chain(id)
            status_changes = [self._latest[each] for each in ring if each in self._latest]
            if statuses.replaced.get(ring[-1]) == id and (
                chosen := _in_order(status_changes)[-1].by
            ):
                writer.change_status(StatusChange(change="restored", id=chosen, at=time.now()))


def _in_order(status_changes: Iterable[StatusChange]) -> list[StatusChange]:
    replacing = (change for change in status_changes if change.change in ("superseded", "restored"))
    return sorted(replacing, key=lambda change: (change.at, change.by or ""))
