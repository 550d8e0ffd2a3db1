"""A bank's store: what every back end must do, and what they all do alike."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Literal, TypeVar

from backstory.core.filters import Filter
from backstory.core.ids import gist_id
from backstory.core.nested import strings_within
from backstory.core.records import Record
from backstory.core.sessions import Bookmark, Session, Tombstone, Turn
from backstory.core.statuses import StatusChange, Statuses, Uses
from backstory.local.files import decode_output
from backstory.privacy.tombstones import keys_of
from backstory.store.index import SqlSearch
from backstory.store.interface import Files, Health, Inbox, Vectors
from backstory.store.tombstone_filter import TombstoneFilter

T = TypeVar("T")
Log = Literal["marks", "forgotten"]
State = Literal["draft", "gleanings", "schedule"]  # the second is distillation's session facts


class Store(ABC):
    """One bank, open for one operation in one thread.

    Nothing that was forgotten can be written again, whoever asks: every write of a record or a
    turn passes the tombstones here.
    """

    search: SqlSearch
    inbox: Inbox
    files: Files | None = None
    _statuses: Statuses | None = None
    _tombstones: dict[str, Tombstone] | None = None
    _forgotten: TombstoneFilter | None = None

    # Reading

    @abstractmethod
    def record(self, id: str) -> Record | None: ...

    def records(self, where: Filter, limit: int) -> list[Record]:
        return self.search.records(where, limit)

    def latest_of_branches(self, project: str, limit: int) -> list[Record]:
        return self.search.latest_of_branches(project, limit)

    @abstractmethod
    def session(self, id: str) -> Session | None: ...

    @abstractmethod
    def sessions(self) -> Iterator[Session]: ...

    @abstractmethod
    def turns(self, id: str, after: int = 0) -> Iterator[Turn]: ...

    @abstractmethod
    def vectors(self, model: str) -> Vectors: ...

    @abstractmethod
    def health(self) -> Health: ...

    # Writing

    @abstractmethod
    def writing(self, wait: float | None = None) -> AbstractContextManager[set[str]]:
        """Be the only writer. Gives the set of projects whose records change meanwhile.

        A batch that is cut short can be run again: its events stay pending and its bookmarks stay
        where they were.
        """

    @abstractmethod
    def is_behind(self) -> bool:
        """Whether something changed from outside, which `writing` would take in."""

    @abstractmethod
    def is_own_failure(self, error: Exception) -> bool:
        """Whether the store failed, as with a full disk, rather than what it was given."""

    @abstractmethod
    def reindex(self) -> None: ...

    def put_record(self, record: Record) -> bool:
        """Write what the tombstones leave of it, and say whether they left anything."""
        if rest := self.forgotten.record(record):
            self._put_record(rest)
            self._statuses = None
        return rest is not None

    def append(self, session: Session, turns: Sequence[Turn]) -> None:
        """Write a session's header, and add turns to it."""
        if self.admits(session):
            self._append(self.forgotten.session(session), self.forgotten.turns(session, turns))

    def rewrite(self, session: Session, turns: Sequence[Turn]) -> None:
        """Replace a session and all its turns."""
        if self.admits(session):
            self._rewrite(self.forgotten.session(session), self.forgotten.turns(session, turns))

    def admits(self, session: Session) -> bool:
        """One that is archived has outlived every forgetting so far."""
        return not self.forgotten.refuses(session) or bool(self.session(gist_id(session.id)))

    @abstractmethod
    def _put_record(self, record: Record) -> None: ...

    @abstractmethod
    def _append(self, session: Session, turns: Sequence[Turn]) -> None: ...

    @abstractmethod
    def _rewrite(self, session: Session, turns: Sequence[Turn]) -> None: ...

    # What can be made again, so that losing it costs only time

    @abstractmethod
    def bookmark(self, transcript: str) -> Bookmark | None: ...

    @abstractmethod
    def put_bookmark(self, transcript: str, bookmark: Bookmark) -> None: ...

    @abstractmethod
    def state(self, kind: State, key: str) -> bytes | None:
        """A draft goes by its session's id, and the others by their project."""

    @abstractmethod
    def put_state(self, kind: State, key: str, state: bytes) -> None: ...

    # Statuses and tombstones, which follow from two logs

    @abstractmethod
    def _read_log(self, log: Log, type: type[T]) -> Iterator[T]: ...

    @abstractmethod
    def _append_log(self, log: Log, entry: object) -> None: ...

    def status_changes(self) -> Iterator[StatusChange]:
        return self._read_log("marks", StatusChange)

    @abstractmethod
    def changes_but_uses(self) -> Iterable[StatusChange]: ...

    @abstractmethod
    def _uses(self, ids: Collection[str]) -> dict[str, Uses]: ...

    def statuses(self) -> Statuses:
        if self._statuses is None:
            changes, superseded = self.changes_but_uses(), self.search.superseded()
            self._statuses = Statuses(changes, superseded, self.record, self.turns, self._uses)
        return self._statuses

    def add_status_change(self, change: StatusChange) -> None:
        """One of use needs no `writing`. Adding a change twice changes nothing."""
        self._append_log("marks", change)
        self._statuses = None

    def tombstones(self) -> dict[str, Tombstone]:
        """This reads them all, so a write asks `forgotten` instead."""
        if self._tombstones is None:
            self._tombstones = {each.id: each for each in self._read_log("forgotten", Tombstone)}
        return self._tombstones

    @abstractmethod
    def _tombstones_under(self, key: str) -> Sequence[Tombstone]: ...

    @abstractmethod
    def _index_tombstone(self, tombstone: Tombstone) -> None:
        """Enter it under each of its keys."""

    @property
    def forgotten(self) -> TombstoneFilter:
        if self._forgotten is None:
            self._forgotten = TombstoneFilter(self._tombstones_under, self._relatives)
        return self._forgotten

    def note_misdated_tombstones(self) -> None:
        """Once the clock has caught up with one, nothing else would tell."""
        for tombstone in self.forgotten.to_keep:
            self._add_tombstone(tombstone)

    def _relatives(self, lineage: str) -> list[str]:
        return self.search.relatives(lineage)  # `search` may be replaced meanwhile

    def _drop_caches(self) -> None:
        self._statuses = self._tombstones = self._forgotten = None

    # Forgetting

    @abstractmethod
    def scrub(self, ids: Collection[str], holds: Callable[[str], bool]) -> None:
        """Begin a forgetting, by destroying the side data that may quote what it takes.

        That is every state, bookmark, brief and failed event that is about these records and
        sessions, or that has a text which `holds` something forgotten. When the batch ends, so do
        the vectors and the remains of the passages that it has deleted.
        """

    @abstractmethod
    def discard(self, id: str) -> None:
        """Destroy a record that can be made again, and leave no tombstone."""

    @abstractmethod
    def erase(self, tombstone: Tombstone) -> None:
        """Keep the tombstone, and destroy the record and the session that have its id."""

    def _add_tombstone(self, tombstone: Tombstone) -> None:
        if not any(t.id == tombstone.id for t in self._tombstones_under(keys_of(tombstone)[0])):
            self._append_log("forgotten", tombstone)
            self._index_tombstone(tombstone)
            self._tombstones = self._forgotten = None


def quotes(data: bytes, ids: Collection[str], holds: Callable[[str], bool]) -> bool:
    """Whether JSON or text names one of the ids, or has a string that `holds` something."""
    content: object = decode_output(data)
    with suppress(ValueError, RecursionError):
        content = json.loads(str(content))
    return any(
        text.partition(":")[0] in ids or gist_id(text) in ids or holds(text)
        for text in set(strings_within(content))
    )
