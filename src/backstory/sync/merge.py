"""Apply a bundle's status changes, sessions and records, a batch at a time. It can be run again."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial

from msgspec.structs import replace

from backstory.core import time
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address, gist_id
from backstory.core.records import Record, is_as_captured
from backstory.core.results import Merged
from backstory.core.sessions import Session, Turn
from backstory.core.statuses import StatusChange
from backstory.gist.write import write_gist
from backstory.home.writer import TURNS_PER_BATCH, Writer
from backstory.local.layout import GLOBAL
from backstory.store.renumber import Renumbering
from backstory.sync.bundle import record_name, session_name
from backstory.sync.incoming import IncomingBundle
from backstory.sync.versions import (
    Base,
    base_of,
    merge_records,
    merge_sessions,
    merge_turns,
    unredacted,
)

_RECORD_TURNS = 20  # what writing a record costs, in turns
_ALIKE = 0.5  # the share of its words by which a note is known in another project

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
        self._our_numbers, self._their_numbers = Renumbering(), Renumbering()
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
        self._in_batches(self._session_steps(on_step))
        if self._our_numbers.names:
            self._write([partial(self._our_numbers.apply_to, store)])
        self._in_batches(self._record_steps(on_step))
        moved = [
            *self._our_numbers.status_changes(ours - status_changes, status_changes),
            *self._their_numbers.status_changes(status_changes - ours, ours),
        ]
        self._write([partial(store.add_status_change, change) for change in moved])
        due = sorted(self._gists_due)
        self._in_batches((_RECORD_TURNS, partial(self._catch_up, id)) for id in due)
        if new or self._supersessions.concerned:
            with self._writer.batch():
                for record in filter(None, map(store.record, self._supersessions.concerned)):
                    store.put_record(self._supersessions.settled(record, store.tombstones()))
                self._supersessions.break_rings(self._writer)
        self.result.problems += self._incoming.damaged.values()
        return self.result

    def _session_steps(self, on_step: Callable[[], None]) -> Iterator[_Step]:
        """Reading and redacting happen here, outside the lock."""
        for session, turns in self._incoming.sessions():
            on_step()
            kept = self._incoming.kept_session(gist_id(session.id), session, turns)
            yield len(turns) + _RECORD_TURNS, partial(self._merge_session, *kept)

    def _record_steps(self, on_step: Callable[[], None]) -> Iterator[_Step]:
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
        given = theirs, their_turns
        theirs, their_turns = forgotten.session(theirs), forgotten.turns(theirs, their_turns)
        our_turns = list(store.turns(id))
        sides = [(ours or theirs, our_turns), (theirs, their_turns)]
        numberings = [self._our_numbers, self._their_numbers]
        if not self._we_lead:
            sides, numberings = sides[::-1], numberings[::-1]
        (leader, first), (follower, second) = sides
        # One store may keep under a fork the first turns that the other keeps under its parent.
        ahead, behind = (max(n * (leader.inherited - follower.inherited), 0) for n in (1, -1))
        turns, numbers = merge_turns(second[:ahead] + _after(ahead, first), _after(behind, second))
        numberings[0].move(id, {t.number: t.number + ahead for t in first})
        numberings[1].move(id, {t.number: numbers.get(n := t.number + behind, n) for t in second})
        session = merge_sessions(leader, follower, self._bases.get(name, {}))
        session = replace(session, turns=turns[-1].number)
        self._bases[name] = base_of(theirs)
        self._gists_due.add(id)  # even if a run that was cut short has done the rest
        if ahead or turns[: len(second)] != second:
            self._renumbered.add(id)
        if (session, turns) == given and id in self._incoming.redacted_sessions:
            self.result.alike.add(name)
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
        store, name, given = self._store, record_name(id), theirs
        if (theirs := theirs and store.forgotten.record(theirs)) is None:
            self.result.refused.add(name)
            return
        record, twofold = (theirs := self._their_numbers.record(theirs)), False
        if ours := store.record(id):
            base, theirs = self._bases.get(name, {}), unredacted(theirs, ours)
            record, twofold = merge_records(ours, theirs, base, we_lead=self._we_lead)
        elif theirs.project in self._excluded:
            return
        record = self._supersessions.settled(record, store.tombstones())
        if record == given and id in self._incoming.redacted_records:
            self.result.alike.add(name)
        if record != ours:
            self._writer.keep(record, ours)
            if store.record(id) is None:  # its file here is broken, and a person's to mend
                return
            self._gists_due.update([id] if record.type == "gist" else [])
            self.result.records += 1
            self.result.projects.add(record.project)
            self.result.conflicts += [id] * twofold
        if ours is None and self._bases.get(name) == base_of(theirs):
            self._follow_renaming(record)
        self._bases[name] = base_of(theirs)

    def _follow_renaming(self, old: Record) -> None:
        """A hand-written note goes by its file's name, so a renamed one is a new note."""
        store, files = self._store, self._store.files
        if files is None or old.type != "note" or old.superseded_by or is_as_captured(old):
            return
        new = [
            note
            for note in store.records(Filter(types=("note",), superseded=False), EVERY)
            if record_name(note.id) not in self._bases
            and note.id not in "".join(files.paths(note.id))  # as in the names that we give
            and (note.project == old.project or _likeness(old, note) > _ALIKE)
        ]
        if heir := max(new, key=partial(_likeness, old), default=None):
            change = StatusChange(change="superseded", id=old.id, at=time.now(), by=heir.id)
            self._writer.change_status(change, "Its file was renamed or replaced.")

    def _catch_up(self, id: str) -> None:
        """Neither store's gist may cover all the turns that the two have together."""
        session, gist = self._store.session(id), self._store.record(id)
        if session is None or (gist and not gist.seal):
            return
        if not (gist and gist.seal) or gist.seal.turns < session.turns or id in self._renumbered:
            write_gist(self._store, self._writer.templates, session, ())


def _after(count: int, turns: Sequence[Turn]) -> list[Turn]:
    return [replace(turn, number=turn.number + count) for turn in turns]


def _likeness(one: Record, other: Record) -> float:
    return SequenceMatcher(None, one.body.split(), other.body.split()).quick_ratio()


class Supersessions:
    """Where each store changed a memory's status without the other's knowing, the latest holds."""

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
