"""Apply a bundle's marks, sessions and records, a batch at a time. It can be run again."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from backstory.core.ids import gist_id, parse_address
from backstory.core.records import Record
from backstory.core.results.carrying import Merged
from backstory.core.sessions import Session
from backstory.core.standing import Mark
from backstory.core.turns import Turn
from backstory.lean.layout import GLOBAL
from backstory.normalize.gists import write_gist
from backstory.normalize.merging.arrivals import Arrivals
from backstory.normalize.merging.marks import Supersessions
from backstory.normalize.merging.versions import (
    Base,
    base_of,
    merge_records,
    merge_sessions,
    merge_turns,
)
from backstory.normalize.normalizer import TURNS_PER_BATCH, Normalizer
from backstory.normalize.sieve import Sieve
from backstory.store.bundle import record_name, session_name

_RECORD_TURNS = 20  # what writing a record costs, in turns

_Step = tuple[int, Callable[[], None]]  # its cost, and a write


class Merger:
    def __init__(
        self,
        normalizer: Normalizer,
        arrivals: Arrivals,
        bases: dict[str, Base] | None,
        excluded: Container[str],
    ) -> None:
        """`bases` are by file name, and are brought up to date.

        With them the other store leads, since others have seen its turns' numbers. Without, we do.
        """
        self._normalizer, self._store, self._arrivals = normalizer, normalizer.store, arrivals
        self._we_lead, self._bases = bases is None, {} if bases is None else bases
        self._excluded = excluded
        self.result = Merged()
        self._renumbered: set[str] = set()
        self._gists_due: set[str] = set()

    def run(self, marks: set[Mark], on_step: Callable[[], None]) -> Merged:
        store, ours = self._store, set(self._store.marks())
        self._supersessions = Supersessions(ours, marks)
        if new := sorted(marks - ours, key=lambda mark: (mark.at, mark.id)):
            with self._normalizer.batch() as touched:
                for mark in new:
                    store.add_mark(mark)
                    record = mark.change != "used" and store.record(parse_address(mark.id).base)
                    touched.update((record.project, GLOBAL) if record else ())
            self.result.marks = len(new)
        self._in_batches(self._steps(on_step))
        due = sorted(self._gists_due)
        self._in_batches((_RECORD_TURNS, partial(self._catch_up, id)) for id in due)
        if new or self._supersessions.concerned:
            with self._normalizer.batch() as touched:
                for record in filter(None, map(store.record, self._supersessions.concerned)):
                    store.put_record(self._supersessions.settled(record, store.tombstones()))
                touched |= self._supersessions.break_rings(store)
        self.result.problems += self._arrivals.damaged.values()
        return self.result

    def _steps(self, on_step: Callable[[], None]) -> Iterator[_Step]:
        """Reading and redacting happen here, outside the lock."""
        for session, turns in self._arrivals.sessions():
            on_step()
            kept = self._arrivals.kept_session(gist_id(session.id), session, turns)
            yield len(turns) + _RECORD_TURNS, partial(self._merge_session, *kept)
        for record in self._arrivals.records():
            on_step()
            rest = self._arrivals.kept_record(record)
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
            with self._normalizer.batch():
                for step in steps:
                    step()

    def _merge_session(self, theirs: Session, their_turns: list[Turn]) -> None:
        store, sieve = self._store, Sieve.of(self._store)
        ours, name = store.session(id := gist_id(theirs.id)), session_name(id)
        if ours is None and (sieve.refuses(theirs) or theirs.project in self._excluded):
            self.result.refused.update([name] if sieve.refuses(theirs) else [])
            self.result.left_out += 1
            return
        theirs, their_turns = sieve.session(theirs), sieve.turns(theirs, their_turns)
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
            store.put_draft(id, b"")
            store.rewrite(session, turns)
        self.result.sessions += 1
        self.result.turns += len(turns) - len(our_turns)
        self.result.projects.add(session.project)

    def _merge_record(self, id: str, theirs: Record | None) -> None:
        store, name = self._store, record_name(id)
        if (theirs := theirs and Sieve.of(store).record(theirs)) is None:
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
            self._normalizer.keep(record, ours)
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
            write_gist(self._store, self._normalizer.templates, session, ())
